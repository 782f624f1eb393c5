"""The images of a scintigraphy report, in detector orientation."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from custom_nets.analysis.result_types import SIDES
from custom_nets.nm.frame_timing import compute_overlap_fractions, sum_frames
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.renogram import Renogram
from custom_nets.report.overlays import BACKGROUND_COLOUR, HEART_COLOUR, Colour, get_class_regions, render_overlay

STRIP_STARTS_MIN = (1, 2, 4, 7, 10, 15, 19, 29, 44, 59)
STRIP_LENGTH, CINE_LENGTH = 8, 30
PERFUSION_STARTS_S = (0, 4, 8, 12, 18, 26, 36, 48, 60)
CORTEX_COLOUR, BED_COLOUR = (255, 235, 0), (170, 120, 255)
UPTAKE_PHASE_S, MAX_WHITE_RATIO = (60, 240), 1.5
TitledImage = tuple[str, tuple[str, str], np.ndarray]
"""A title, the patient's sides at its edges, and RGB."""


def get_edge_sides(view: str) -> tuple[str, str]:
    """Return the patient's side at the left and at the right edge of an image."""
    return ("L", "R") if view == "posterior" else ("R", "L")


def orient_for_display(view: str, image: np.ndarray) -> np.ndarray:
    return image if view == "posterior" else image[:, ::-1]


def compute_white_level(images: np.ndarray, mask: np.ndarray) -> float:
    """Return the display maximum from the kidney pixels, so that bladder activity does not set it."""
    return max(float(np.percentile(images[:, mask > 0], 99.5) if mask.any() else np.percentile(images, 99.9)), 1e-9)


def render_with_contours(
    image: np.ndarray,
    mask: np.ndarray,
    aspect: float,
    overlays: Iterable[tuple[np.ndarray, Colour]] = (),
    size: int = 512,
    max_white: float = np.inf,
) -> np.ndarray:
    regions = [(region, colour, 1) for region, colour in overlays] + get_class_regions(mask, 1 + (size > 300))
    return render_overlay(
        (image / min(compute_white_level(image[None], mask), max_white)) ** 0.75, regions, aspect, size
    )


def render_summary_image(study: PlanarStudy, mask: np.ndarray, renogram: Renogram | None) -> np.ndarray:
    overlays = [(region.background, BACKGROUND_COLOUR) for region in renogram.rois.values()] if renogram else []
    if renogram:
        optional = (
            (renogram.heart, HEART_COLOUR),
            (renogram.missing_kidney_bed, BED_COLOUR),
            (renogram.injection_site, CORTEX_COLOUR),
        )
        overlays += [(roi, colour) for roi, colour in optional if roi is not None]
    image = study.to_canonical(select_key_frames(study, 1)[0])
    return orient_for_display(study.view, render_with_contours(image, study.to_canonical(mask), study.aspect, overlays))


def render_other_views(study: PlanarStudy, mask: np.ndarray, renogram: Renogram | None) -> list[TitledImage]:
    """Render a static study's other views. The opposite view is registered to the mask."""
    views = []
    if renogram and study.opposite and renogram.registered_frames is not None and len(renogram.registered_frames) == 2:
        view, rgb = (
            study.opposite.view,
            render_with_contours(renogram.registered_frames[1], study.to_canonical(mask), study.aspect),
        )
        views.append((view.title(), get_edge_sides(view), orient_for_display(view, rgb)))
    for title, image in study.other_views:
        views.append((title, ("", ""), render_with_contours(image, np.zeros(image.shape), study.aspect, size=300)))
    return views


@dataclass
class DynamicFigures:
    """A dynamic study's frames, after the correction of movement."""

    study: PlanarStudy
    mask: np.ndarray
    renogram: Renogram

    @cached_property
    def starts_s(self) -> np.ndarray:
        assert self.study.starts_s is not None and self.renogram.time_zero_s is not None
        return self.study.starts_s - self.renogram.time_zero_s

    @cached_property
    def drainage_mask(self) -> np.ndarray:
        mask = np.zeros_like(self.mask)
        for side, roi in self.renogram.drainage_rois.items():
            mask[roi.mask] = SIDES[side]
        return mask

    def compute_rates(self, windows_s: dict[str, tuple[float, float]]) -> dict[str, np.ndarray]:
        durations_s, frames = self.study.durations_s, self.renogram.registered_frames
        assert durations_s is not None and frames is not None
        fractions = {
            title: compute_overlap_fractions(self.starts_s, durations_s, window) for title, window in windows_s.items()
        }
        return {
            title: sum_frames(frames, weights) / (weights @ durations_s)
            for title, weights in fractions.items()
            if weights @ durations_s >= np.ptp(windows_s[title]) / 3
        }

    @cached_property
    def max_white(self) -> float:
        """Urine in the bladder or pelvis saturates at this count rate, so that it does not darken the parenchyma."""
        rates = self.compute_rates({"": UPTAKE_PHASE_S}).values()
        levels = (compute_white_level(rate[None], self.drainage_mask) for rate in rates)
        return MAX_WHITE_RATIO * next(levels, np.inf)

    def render_on_common_scale(
        self, rates: dict[str, np.ndarray], mask: np.ndarray, size: int = 160
    ) -> list[TitledImage]:
        white, view = compute_white_level(np.stack(list(rates.values())), mask) if rates else 1, self.study.view
        white = min(white, self.max_white)
        return [
            (title, get_edge_sides(view), orient_for_display(view, rgb))
            for title, rate in rates.items()
            for rgb in [render_overlay((rate / white) ** 0.6, get_class_regions(mask, 1), self.study.aspect, size)]
        ]

    @cached_property
    def minutes(self) -> list[TitledImage]:
        rates = self.compute_rates(
            {f"{minute}–{minute + 1} min": (60 * minute, 60 * minute + 60) for minute in STRIP_STARTS_MIN}
        )
        titles = [
            list(rates)[round(minute)] for minute in np.linspace(0, len(rates) - 1, min(STRIP_LENGTH, len(rates)))
        ]
        return self.render_on_common_scale({title: rates[title] for title in titles}, self.drainage_mask)

    @cached_property
    def perfusion(self) -> list[TitledImage]:
        """Of the first minute, where the frames are short enough to show it."""
        if np.count_nonzero((self.starts_s > -5) & (self.starts_s < 55)) < 6:
            return []
        windows = zip(PERFUSION_STARTS_S, PERFUSION_STARTS_S[1:], strict=False)
        rates = self.compute_rates({f"{start}–{end} s": (start, end) for start, end in windows})
        rates = {title: cv2.GaussianBlur(rate, (0, 0), len(rate) / 100) for title, rate in rates.items()}
        return self.render_on_common_scale(rates, self.study.to_canonical(self.mask))

    @cached_property
    def late(self) -> list[TitledImage]:
        """The last minutes with the regions of drainage, and the image after voiding."""
        study = self.study
        overlays = [(region.background, BACKGROUND_COLOUR) for region in self.renogram.drainage_rois.values()]
        overlays += [(cortex, CORTEX_COLOUR) for cortex in self.renogram.cortices.values()]
        rates = self.compute_rates({"Last minutes, with the collecting systems. Yellow: cortex.": self.last_minutes_s})
        images = {
            title: render_with_contours(rate, self.drainage_mask, study.aspect, overlays, max_white=self.max_white)
            for title, rate in rates.items()
        }
        if (image := self.renogram.post_void_image) is not None:
            images["After voiding, registered to the mask"] = render_with_contours(
                image, self.drainage_mask, study.aspect
            )
        return [
            (title, get_edge_sides(study.view), orient_for_display(study.view, rgb)) for title, rgb in images.items()
        ]

    @property
    def last_minutes_s(self) -> tuple[float, float]:
        return float(self.starts_s[-1]) - 180, float(self.starts_s[-1]) + 1

    def compute_cine_rates(self) -> dict[str, np.ndarray]:
        edges_s = np.linspace(0, self.starts_s[-1], CINE_LENGTH + 1)
        return self.compute_rates(
            {f"{edges_s[index] / 60:.1f} min": (edges_s[index], edges_s[index + 1]) for index in range(CINE_LENGTH)}
        )

    def render_cine(self) -> list[np.ndarray]:
        return [
            cv2.putText(rgb.copy(), title, (6, len(rgb) - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))
            for title, _, rgb in self.render_on_common_scale(self.compute_cine_rates(), self.drainage_mask, 256)
        ]
