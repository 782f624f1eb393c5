"""The metadata overrides of a planar study."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from custom_nets.errors import InputError
from custom_nets.io.metadata_overrides import MetadataOverrides
from custom_nets.io.size_limits import MAX_AXIS_LENGTH

Tracer = Literal["mag3", "dtpa", "dmsa", "ec"]
BackgroundMethod = Literal["perirenal", "lateral", "subrenal", "none"]
DEFAULT_UPTAKE_WINDOW = "60-120"


@dataclass(frozen=True, kw_only=True)
class PlanarOverrides(MetadataOverrides):
    column_aliases = {"age": "age_years", "weight": "weight_kg", "height": "height_cm"}

    view: Literal["posterior", "anterior"] | None = None
    mirrored: bool | None = None
    frame_durations: str | None = None
    tracer: Tracer | None = None
    transplant: bool | None = None
    age_years: Annotated[float, Meta(ge=0, le=120)] | None = None
    weight_kg: Annotated[float, Meta(ge=0.5, le=400)] | None = None
    height_cm: Annotated[float, Meta(ge=25, le=250)] | None = None
    left_depth_cm: Annotated[float, Meta(ge=0.5, le=20)] | None = None
    right_depth_cm: Annotated[float, Meta(ge=0.5, le=20)] | None = None
    syringe_cps: Annotated[float, Meta(ge=1000, le=1e7)] | None = None
    residual_cps: Annotated[float, Meta(ge=0, le=1e7)] | None = None
    furosemide_min: Annotated[float, Meta(ge=-60, le=120)] | None = None
    uptake_window: str | None = None
    background: BackgroundMethod | None = None

    def __post_init__(self) -> None:
        if self.uptake_window is not None:
            parse_window(self.uptake_window)

    @property
    def background_method(self) -> BackgroundMethod:
        return self.background or "perirenal"

    @property
    def uptake_window_s(self) -> tuple[float, float]:
        return parse_window(self.uptake_window or DEFAULT_UPTAKE_WINDOW)


def parse_window(text: str) -> tuple[float, float]:
    match = re.fullmatch(r"(\d+)\s*(?:[-–]|to)\s*(\d+)\s*s?", text)
    if not match or not 30 <= int(match[1]) <= int(match[2]) - 20 <= 280:
        raise InputError(f"The uptake window '{text}' should be at least 20 s between 30 and 300, such as 120-180.")
    return float(match[1]), float(match[2])


def parse_durations(text: str, frame_count: int) -> list[float]:
    """Return each frame's duration in seconds, from one value such as '20' or from phases such as '30x2,60x20'."""
    durations_s: list[float] = []
    for phase in re.split(r"[,;+]", text):
        match = re.fullmatch(r"\s*(?:(\d+)\s*[x×*]\s*)?(\d*\.?\d+)\s*s?\s*", phase, re.IGNORECASE)
        if not match or float(match[2]) <= 0 or int(match[1] or 1) > MAX_AXIS_LENGTH:
            raise InputError(f"The frame durations '{text}' should be seconds, such as 10 or 30x2,60x20.")
        durations_s += [float(match[2])] * int(match[1] or 1)
    if len(durations_s) not in (1, frame_count):
        raise InputError(
            f"The frame durations '{text}' describe {len(durations_s)} frames, but the study has {frame_count}."
        )
    return durations_s * frame_count if len(durations_s) == 1 else durations_s
