"""MONAI's `SaveImaged` in the postprocessing of `inference.json`."""

from dataclasses import dataclass

import numpy as np
from monai.data import MetaTensor
from monai.transforms import SaveImaged, Transform

from custom_nets.bundle.input_cases import CASE_KEY, DataItem


@dataclass
class MaskSaver(Transform):
    """Passes `saver` the mask with its scan's affine and case name. A bare array would be saved with neither."""

    saver: SaveImaged

    def __call__(self, data: DataItem) -> DataItem:
        if case := data.get(CASE_KEY):
            mask = np.asarray(data["pred"][0])
            volume, affine = case.modality.masks.convert_mask_for_viewer(data["scan"], mask, case.files[0])
            meta = {"filename_or_obj": f"{case.name}.nii.gz", "original_affine": affine, "spatial_shape": volume.shape}
            self.saver(data | {"pred": MetaTensor(volume[None].copy(), meta=meta | {"affine": affine})})
        return data
