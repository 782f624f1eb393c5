"""Coarse-to-fine inference on CT slices, and test-time augmentation of a single slice."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.utils import convert_to_tensor
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.segmentation.coarse_to_fine import COARSE_STEP_MM, MAX_DEPTH, CoarsePass, CoarseToFineSearch
from custom_nets.ct.segmentation.resampling import select_spaced_indices
from custom_nets.ct.segmentation.second_pass import select_dense_slices
from custom_nets.transforms.inferer import Network, PlaneInferer

SINGLE_SLICE_TTA_VARIANTS = ((1.0, False), (1.0, True), (1.25, False), (0.85, True))  # Scale, and whether mirrored.


@dataclass
class CTSliceInferer(PlaneInferer):
    """Unless `exact`, skips what is far from any kidney. That needs the layout from `NetworkSlicesd`.

    A single slice has no neighbours to check it against, so it gets test-time augmentation. The result for a volume
    carries its `coarse_pass`: some slices, mirrored and at `coarse_scale`. A smaller scale and `min_crop_mm` are
    faster, and need a network that was trained on them. Where crops give an implausible result, whole slices are used.
    """

    coarse_scale: float = 0.85
    min_crop_mm: float = 200.0
    seed_logit: float = 0.0

    def __call__(self, inputs: Tensor, network: Network, *args: Any, **kwargs: Any) -> Tensor:
        infer_planes, slices = super().__call__, convert_to_tensor(inputs)
        layout = getattr(inputs, "meta", {}).get("layout")
        if layout is None:
            return infer_planes(slices, network)

        def infer_variant(planes: Tensor, scale: float, mirror: bool) -> Tensor:
            def infer_batch(images: Tensor) -> Tensor:
                return infer_planes(images.transpose(0, 1), network)[0].transpose(0, 1)

            logits = infer_tta_variant(infer_batch, planes.transpose(0, 1), layout.size_multiple, scale, mirror)
            return logits.transpose(0, 1)[None]

        def infer_crops(crops: np.ndarray) -> np.ndarray:
            return infer_planes(torch.from_numpy(crops).to(slices.device)[None], network)[0].numpy()

        if not layout.is_volume:
            return torch.stack([infer_variant(slices, *variant) for variant in SINGLE_SLICE_TTA_VARIANTS]).mean(0)
        indices, planes = select_spaced_indices(layout.positions_mm, COARSE_STEP_MM), slices[0].cpu().numpy()
        (coarse_logits,) = infer_variant(slices[:, indices], self.coarse_scale, True).numpy()
        coarse_pass = CoarsePass(indices, coarse_logits[0])
        if self.exact:
            logits = infer_crops(planes)
        else:
            search = CoarseToFineSearch(infer_crops, planes, layout, self.min_crop_mm, self.seed_logit)
            logits = search.run(coarse_pass, len(coarse_logits))
            dense_indices = select_dense_slices(logits[0], coarse_pass, layout)
            if len(pending := dense_indices[search.depths[dense_indices].min(axis=(1, 2)) < MAX_DEPTH]):
                logits[:, pending] = infer_crops(planes[pending])
        return MetaTensor(logits[None], meta={"coarse_pass": coarse_pass})


def infer_tta_variant(network: Network, images: Tensor, size_multiple: int, scale: float, mirror: bool) -> Tensor:
    """Return the logits of (N, 1, H, W) `images`, inferred at `scale` and resampled back to H and W."""
    rows, columns = (max(round(length * scale), 1) for length in images.shape[2:])
    scaled, axes = functional.interpolate(images, (rows, columns), mode="bilinear", antialias=True), [-1] * mirror
    padded = functional.pad(scaled, (0, -columns % size_multiple, 0, -rows % size_multiple))
    logits = network(padded.flip(axes)).float().flip(axes)[..., :rows, :columns]
    return functional.interpolate(logits, images.shape[2:], mode="bilinear")
