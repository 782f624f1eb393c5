"""Estimating the contrast phase from the kidneys themselves."""

import numpy as np
from scipy import ndimage

from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.measurements.kidney_components import KidneyComponent
from custom_nets.ct.measurements.kidney_shape import SINUS_DEPTH_MM, KidneyShape

ENHANCED_HU = 55.0  # Without contrast a kidney has 30 to 45 HU.
UNENHANCED_HU = 30.0
UNEVEN_FRACTION = 0.62  # Of the cortex's enhancement, by which the medulla lags behind it in the early phase.
URINE_ABOVE_CORTEX_HU, MIN_URINE_ML = 100.0, 0.5
SMOOTHING_MM = 1.0


def is_enhanced(parenchyma_hu: np.ndarray) -> bool:
    return len(parenchyma_hu) > 0 and bool(np.percentile(parenchyma_hu, 70) > ENHANCED_HU)


def estimate_contrast_phase(scan: CTScan, component: KidneyComponent, shape: KidneyShape) -> str:
    """Return unenhanced, corticomedullary, nephrographic or excretory, from one kidney."""
    steps = np.maximum(SMOOTHING_MM / scan.grid.spacing_mm, 1).astype(int)
    strides = tuple(slice(None, None, step) for step in steps)
    smoothed_hu = ndimage.gaussian_filter(
        scan.hu[component.box][strides].astype(np.float32), SMOOTHING_MM / (steps * scan.grid.spacing_mm)
    )
    parenchyma = component.classes[strides] == 1
    interior = ndimage.minimum_filter(parenchyma, 2 * np.rint(2 / (steps * scan.grid.spacing_mm)).astype(int) + 1)
    values = smoothed_hu[interior if interior.any() else parenchyma]
    if not is_enhanced(values):
        return "unenhanced"
    medulla_hu, cortex_hu = np.percentile(values, [15, 85])
    if cortex_hu - medulla_hu > UNEVEN_FRACTION * (cortex_hu - UNENHANCED_HU):
        return "corticomedullary"
    # A mask may label opacified calyces as parenchyma, where smoothing keeps noise from counting as urine.
    is_dense = np.where(parenchyma, smoothed_hu, scan.hu[component.box][strides]) > cortex_hu + URINE_ABOVE_CORTEX_HU
    voxels = np.argwhere(is_dense & (component.classes[strides] <= 1)) * steps + [span.start for span in component.box]
    voxels = voxels[shape.compute_depth_mm(scan.grid.to_world_mm(voxels)) > SINUS_DEPTH_MM]
    urine_ml = scan.grid.voxel_ml[voxels[:, 2]].sum() * steps.prod()
    return "excretory" if urine_ml >= MIN_URINE_ML else "nephrographic"
