"""Handing a mask to MONAI Label, which writes it with the geometry that it finds beside it."""

from pathlib import Path
from typing import Any

from monai.transforms import Transform
from monai.utils import convert_to_tensor

from custom_nets.modality_registry import get_modality


class MonaiLabelOutputd(Transform):
    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "image_path" not in data:  # Only MONAI Label sets it.
            return data
        mask, affine = get_modality(data["scan"]).masks.convert_mask_for_viewer(
            data["scan"], data["pred"][0], Path(data["image_path"])
        )
        image = convert_to_tensor(data["image"])  # MONAI Label would prefer a MetaTensor's own affine.
        return {**data, "image": image, "pred": mask[None], "image_meta_dict": {"original_affine": affine}}
