"""From a CT scan to the network's slices, and from their logits to the mask."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import Transform

from custom_nets.ct.segmentation.candidates import REASON_MESSAGES, Candidate, QCMetadata
from custom_nets.ct.segmentation.components import ConfidenceThresholds
from custom_nets.ct.segmentation.postprocessing import postprocess_logits
from custom_nets.ct.segmentation.resampling import (
    convert_logits_to_mask,
    convert_logits_to_probabilities,
    denormalise_to_hu,
    prepare_network_slices,
    select_spaced_indices,
)
from custom_nets.errors import InputError
from custom_nets.transforms.load import check_no_spatial_transform

MIN_RANGE_HU = 30


class AxialSlicesd(Transform):
    """`scan` to `image` in HU and `truth` to `label`, as canonical (slices, rows, columns) at the scan's pixel size.

    Thin slices are taken `slice_step_mm` apart.
    """

    def __init__(self, slice_step_mm: float) -> None:
        self.slice_step_mm = slice_step_mm

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        grid = data["scan"].grid
        indices = select_spaced_indices(grid.slice_positions_mm, self.slice_step_mm)
        image = grid.to_canonical(data["scan"].hu)[indices]
        label = grid.to_canonical(data["truth"])[indices] if "truth" in data else np.zeros(image.shape, np.uint8)
        return {**data, "image": image, "label": label, "positions_mm": grid.slice_positions_mm[indices]}


class NetworkSlicesd(Transform):
    """`image` windowed to 0-1, resampled and cropped to the body. In training, the crops replace it."""

    def __init__(self, pixel_mm: float, size_multiple: int) -> None:
        self.pixel_mm, self.size_multiple = pixel_mm, size_multiple

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        hu, spacing_mm = get_hu_slices(data), data["scan"].grid.canonical_spacing_mm[1:]
        slices, layout = prepare_network_slices(hu, data["positions_mm"], spacing_mm, self.pixel_mm, self.size_multiple)
        return {**data, "image": MetaTensor(slices, meta={"layout": layout}), "layout": layout, "intensity": slices}


def get_hu_slices(data: dict[str, Any]) -> np.ndarray:
    """`image` after the deterministic transforms, which must have left it in place and in HU."""
    check_no_spatial_transform(data["image"])
    hu = np.asarray(data["image"])
    if hu.dtype.kind == "f" and np.ptp(hu) < MIN_RANGE_HU < np.ptp(data["scan"].hu):
        raise InputError("The deterministic transforms must leave a CT in HU. It is scaled to 0-1 after them.")
    return hu


class CTMaskd(Transform):
    """`pred` from logits to classes, (1, ...) on the scan's own grid, with `qc_metadata` and `probabilities`.

    A component whose confidence is below the logit for its class becomes a candidate. A single slice is the mean of
    several augmentations, so its tumours have a threshold of their own. The defaults suit any network.
    """

    def __init__(
        self,
        min_kidney_logit: float = 0.0,
        min_tumour_logit: float = 0.0,
        min_single_slice_tumour_logit: float = 0.0,
        min_cyst_logit: float = 0.0,
    ) -> None:
        self.thresholds = ConfidenceThresholds(min_kidney_logit, min_tumour_logit, min_cyst_logit)
        self.single_slice_thresholds = replace(self.thresholds, tumour=min_single_slice_tumour_logit)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        scan, layout, raw_logits = data["scan"], data["layout"], data["pred"].cpu().numpy()
        thresholds = self.thresholds if layout.is_volume else self.single_slice_thresholds
        logits, rejected = postprocess_logits(raw_logits, denormalise_to_hu(data["intensity"]), layout, thresholds)
        candidates = tuple(
            Candidate(
                kind=entry.kind,
                reason_code=entry.reason_code,
                doubt=REASON_MESSAGES[entry.reason_code],
                volume_ml=entry.component.volume_ml if layout.is_volume else None,
                voxel=layout.get_scan_voxel(entry.component.centre, scan.grid),
            )
            for entry in rejected
        )
        coarse_pass = getattr(data["pred"], "meta", {}).get("coarse_pass")
        return data | {
            "pred": convert_logits_to_mask(logits, layout, scan)[None],
            "qc_metadata": QCMetadata(candidates, coarse_pass and coarse_pass.compute_dice(logits[0])),
            "probabilities": partial(convert_logits_to_probabilities, raw_logits, layout, scan.grid),
        }
