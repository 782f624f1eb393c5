"""The first step of every preprocessing."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.transforms import Transform

from custom_nets.cases.case import Case
from custom_nets.cases.discovery import find_cases
from custom_nets.errors import InputError
from custom_nets.modality_registry import CaseOverrides

REQUEST_OVERRIDES = ("view", "orientation", "frame_durations")


class LoadScand(Transform):
    """Reads a labelled `case` into `scan` and `truth`, or the path or `Case` in `image` into `scan`.

    A MONAI Label request may state the view.
    """

    def __init__(self, modality: str, view: str | None = None) -> None:
        self.overrides = CaseOverrides.parse({"modality": modality, "view": view})

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "scan" in data:
            return data
        if case := data.get("case"):
            scan = replace(case, overrides=case.overrides.merge_over(self.overrides)).read()
            return {**data, "scan": scan, "truth": case.read_label(scan)}
        image = data["image"]
        case, *others = [image] if isinstance(image, Case) else find_cases([Path(image)], CaseOverrides())
        if others:
            raise InputError(f"{data['image']} holds {1 + len(others)} cases. Give one.")
        requested = CaseOverrides.parse({name: data.get(name) or None for name in REQUEST_OVERRIDES})
        return {
            **data,
            "scan": replace(case, overrides=case.overrides.merge_over(requested).merge_over(self.overrides)).read(),
        }


def check_no_spatial_transform(image: Any) -> None:
    """MONAI's spatial transforms leave a record. The mask would not follow them back to the scan."""
    if moves := getattr(image, "applied_operations", ()):
        raise InputError(f"{moves[0]['class']} moves pixels, so it belongs in train::random_transforms.")
