"""Measuring a static or dynamic study from its mask."""

import numpy as np

from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.renogram.dynamic_curves import DynamicStudy
from custom_nets.nm.renogram.dynamic_measurements import DynamicMeasurements
from custom_nets.nm.renogram.quality_control import QualityControl
from custom_nets.nm.renogram.renal_study_check import SegmentedImage
from custom_nets.nm.renogram.result import Renogram
from custom_nets.nm.renogram.rois import UserROIs, build_kidney_rois, get_pixel_size_mm
from custom_nets.nm.renogram.static_measurements import measure_static


def measure_renogram(study: PlanarStudy, mask: np.ndarray, user_rois: UserROIs | None = None) -> Renogram:
    """Measure split function and, in a dynamic study, drainage and GFR.

    Args:
        study: The planar study.
        mask: (rows, columns) on the study's grid, with 1 for the left and 2 for the right kidney.
        user_rois: Boolean masks on the same grid that replace automatic ROIs.
    """
    mask = study.to_canonical(mask)
    user_rois = {name: study.to_canonical(roi) for name, roi in (user_rois or {}).items()}
    image = study.to_canonical(select_key_frames(study, 1)[0])
    pixel_mm = get_pixel_size_mm(mask, study.pixel_mm)
    is_static = len(study.frames) == 1 or study.metadata.tracer == "dmsa"
    dynamic = None if is_static else DynamicStudy(study, mask, image, pixel_mm, user_rois)
    method = study.metadata.background_method
    rois = dynamic.rois if dynamic else build_kidney_rois(mask, image, pixel_mm, user_rois=user_rois, method=method)
    segmented, quality = SegmentedImage(study, image, mask, rois, pixel_mm), QualityControl()
    quality.check_source(study)
    for side, roi in rois.items():
        if (roi.mask & (mask == 0)).any():
            quality.add_flag("lower_moiety", side=side)
    quality.check_organ_and_laterality(segmented)
    quality.check_segmentation(segmented)
    quality.check_user_backgrounds(segmented, user_rois)
    if dynamic:
        return DynamicMeasurements(dynamic, segmented, quality).measure_renogram()
    return measure_static(segmented, quality)
