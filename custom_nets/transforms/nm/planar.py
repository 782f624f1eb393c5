"""From a scintigraphy study to the network's images, and from their logits to the mask."""

from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform, Transform

from custom_nets.nm.horseshoe import divide_horseshoe
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.segmentation import postprocessing, preprocessing
from custom_nets.transforms.load import check_no_spatial_transform


class KeyFramesd(Transform):
    """`scan` to `image`, (key frames, rows, columns), head up and with the patient's left on the left.

    `truth` becomes `label`, which has a channel for the left and one for the right kidney.
    """

    def __init__(self, count: int) -> None:
        self.count = count

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        study = data["scan"]
        ground_truth = study.to_canonical(data.get("truth", np.zeros(study.frames.shape[1:])))
        image, label = (
            study.to_canonical(select_key_frames(study, self.count)),
            np.stack([ground_truth == 1, ground_truth == 2]),
        )
        return {"label": label, **data, "image": image, "aspect": study.aspect}


class ResizeToSquared(Transform):
    """Fit `image` and `label` into a square without distortion."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        keys = [key for key in ("image", "label") if hasattr(data[key], "shape")]
        return data | {
            key: preprocessing.resize_to_square(np.asarray(data[key]), data["aspect"], self.size) for key in keys
        }


class Denoised(Transform):
    def __init__(self, sigma_fraction: float) -> None:
        self.sigma_fraction = sigma_fraction

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "image": preprocessing.denoise_images(np.asarray(data["image"]), self.sigma_fraction)}


class NormaliseCountsd(Transform):
    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "image": torch.from_numpy(preprocessing.normalise_counts(np.asarray(data["image"])))}


class RandMirrord(RandomizableTransform):
    """Mirror left to right. The two channels of `label`, left and right kidney, swap with the sides."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        self.randomize(None)
        if not self._do_transform:
            return data
        return {**data, "image": data["image"].flip(-1), "label": torch.as_tensor(data["label"]).flip(0, -1)}


class PlanarMaskd(Transform):
    """`pred` from logits to classes, (1, rows, columns) on the study's own grid."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        check_no_spatial_transform(data["image"])
        study = data["scan"]
        logits = data["pred"].cpu().numpy()
        groups = np.split(logits, logits.shape[1] if len(study.frames) == 1 else 1, axis=1)
        mask, *geometric_mean_masks = (
            postprocessing.convert_logits_to_mask(group, study.frames.shape[1:], study.aspect) for group in groups
        )
        if geometric_mean_masks:
            mask = postprocessing.recover_pelvic_kidney(mask, geometric_mean_masks[0])
        if not study.metadata.transplant:
            image = study.to_canonical(select_key_frames(study, 1)[0])
            mask = postprocessing.add_cortical_fragments(mask, image) if len(study.frames) == 1 else mask
            mask = divide_horseshoe(mask, image)
        mask *= bool(study.frames.max() > study.frames.min())  # A blank image shows nothing.

        def compute_probabilities() -> np.ndarray:
            return study.to_canonical(
                postprocessing.convert_logits_to_probabilities(groups[0], study.frames.shape[1:], study.aspect)
            )

        return {
            **data,
            "pred": np.ascontiguousarray(study.to_canonical(mask))[None],
            "probabilities": compute_probabilities,
        }
