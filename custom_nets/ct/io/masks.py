"""Reading a CT mask onto the grid of its scan."""

from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np

from custom_nets.ct.io.mask_alignment import align_mask, needs_resampling
from custom_nets.ct.io.scan import CTScan
from custom_nets.errors import InputError
from custom_nets.io.label_map import LabelMap
from custom_nets.io.masks import Classes, check_shape, read_classes

QUALIFIER = r"(left|right|[lr]t?|renal|kidney|\d+)"
CLASSES = Classes(
    ("background", "kidney", "tumour", "cyst"),
    tuple(
        rf"{number}|({QUALIFIER} )*({noun})\d*( {QUALIFIER})*"
        for number, noun in enumerate(
            ("kidneys?( on the midline| of unknown side)?|parenchyma", "tumou?rs?|mass(es)?|neoplasm", "cysts?"),
            start=1,
        )
    ),
)
MAX_AIR_HU, MAX_AIR_FRACTION = -500, 0.1


def read_ct_mask(path: Path, scan: CTScan, label_map: LabelMap | None = None) -> np.ndarray:
    return read_aligned_mask(path, scan, replace(CLASSES, label_map=label_map))[0]


def read_aligned_mask(path: Path, scan: CTScan, classes: Classes = CLASSES) -> tuple[np.ndarray, bool]:
    """Return the mask on the grid of `scan`, and whether it had to be resampled."""
    mask, grid = read_classes(path, classes, "".join(nib.aff2axcodes(scan.grid.affine)))
    if grid is None or scan.is_raster_image:
        mask = mask if grid else mask.T[..., None]
        check_shape(mask, scan.hu.shape, path)
        return mask, False
    mask, is_resampled = align_mask(mask, grid, scan.grid, path), needs_resampling(grid, scan.grid)
    if is_resampled and mask.any() and (scan.hu[mask > 0] < MAX_AIR_HU).mean() > MAX_AIR_FRACTION:
        raise InputError(
            f"{path} lies on another grid than its image, and marks air in it: {grid}, against {scan.grid}. "
            "Check that it belongs to this scan."
        )
    return mask, is_resampled
