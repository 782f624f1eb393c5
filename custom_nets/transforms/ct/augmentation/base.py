"""The base class of the CT augmentations. They take a crop, or a batch of crops, as a dictionary of:

- `image`: (1, rows, columns) or (1, slices, rows, columns), windowed to 0-1;
- `label`: three such channels, with the fractions of kidney with its masses, of tumour and of cyst;
- `loss_mask`: as `label`, and 0 where the loss ignores it;
- `pixel_mm`: the same for all crops of a batch;
- `labels_cysts`, `labels_masses`: whether the crop's scan has such a label;
- `tumour_patch`, `tumour_patch_scale`: a real tumour from another slice (see `training.ct.lesion_patches`).
"""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from monai.utils import convert_to_tensor
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.io.scan import WINDOW_HU

UNENHANCED_HU = 30.0
MIN_ENHANCED_HU = 75.0
PLANE_KEYS = ("image", "label", "loss_mask")
EXTRA_KEYS = ("labels_cysts", "labels_masses", "tumour_patch", "tumour_patch_scale")
PLANE_AXES = (1, 2, 3)


def convert_to_hu(intensity: Tensor) -> Tensor:
    return intensity * (WINDOW_HU[1] - WINDOW_HU[0]) + WINDOW_HU[0]


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """One value for each crop."""
    return (values * mask).sum(PLANE_AXES, keepdim=True) / (mask.sum(PLANE_AXES, keepdim=True) + 1e-3)


class CropBatch:
    """Crops as (crops, slices, rows, columns) planes. Random values have one entry a crop, and broadcast to those.

    No method copies from the device, so the host never waits for it.
    """

    def __init__(self, tensors: dict[str, Tensor], pixel_mm: float, seed: int) -> None:
        self.tensors, self.pixel_mm = tensors, pixel_mm
        image, label, loss_mask = (tensors[key].float() for key in PLANE_KEYS)
        shape = (len(image), -1, *image.shape[-2:])
        self.hu = convert_to_hu(image.reshape(shape))
        self.kidney, self.tumour, self.cyst = (plane.reshape(shape) for plane in label.unbind(1))
        self.loss_masks = [plane.reshape(shape) for plane in loss_mask.unbind(1)]
        self.generator = torch.Generator(image.device).manual_seed(seed)

    def to_tensors(self) -> dict[str, Tensor]:
        intensity = ((self.hu - WINDOW_HU[0]) / (WINDOW_HU[1] - WINDOW_HU[0])).clamp(0, 1)
        channels = ([intensity], [self.kidney, self.tumour, self.cyst], self.loss_masks)
        return {
            key: torch.stack(planes, 1).view(self.tensors[key].shape).to(self.tensors[key].dtype)
            for key, planes in zip(PLANE_KEYS, channels, strict=True)
        }

    @property
    def parenchyma(self) -> Tensor:
        return (self.kidney - self.tumour - self.cyst).clamp(0, 1)

    @property
    def is_enhanced(self) -> Tensor:
        """True also for a crop without parenchyma."""
        parenchyma = self.parenchyma
        return (compute_masked_mean(self.hu, parenchyma) > MIN_ENHANCED_HU) | (self.compute_area_mm2(parenchyma) < 20)

    def compute_area_mm2(self, fractions: Tensor) -> Tensor:
        return fractions.sum(PLANE_AXES, keepdim=True) * self.pixel_mm**2

    def ignore(self, channel: int, region: Tensor) -> None:
        self.loss_masks[channel] = self.loss_masks[channel] * ~region

    def sample_uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return self.hu.new_empty(len(self.hu), *shape).uniform_(low, high, generator=self.generator)

    def sample_log_uniform(self, low: float, high: float) -> Tensor:
        return self.sample_uniform(math.log(low), math.log(high)).exp()

    def sample_normal(self, std: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return self.hu.new_empty(len(self.hu), *shape).normal_(0, std, generator=self.generator)

    def sample_bernoulli(self, probability: float) -> Tensor:
        return self.sample_uniform(0, 1) < probability

    def sample_noise(self) -> Tensor:
        """White noise of unit variance."""
        return self.sample_normal(1, self.hu.shape[1:])

    def sample_field(self, wavelength_mm: float) -> Tensor:
        """A smooth random field of about unit variance."""
        size = self.hu.shape[2:]
        knots = self.sample_normal(1, (1, *(int(length * self.pixel_mm / wavelength_mm) + 2 for length in size)))
        return functional.interpolate(1.4 * knots, size, mode="bilinear")

    def blur(self, planes: Tensor, sigma_mm: Tensor | float) -> Tensor:
        """A Gaussian, as two matrix products. `sigma_mm` may differ between crops."""
        rows, columns = (
            (((axis[:, None] - axis) * self.pixel_mm / sigma_mm).square() / -2).clamp(min=-30).softmax(-1)
            for axis in (torch.arange(length, device=planes.device) for length in planes.shape[2:])
        )
        return rows @ planes.float() @ columns.mT

    def dilate(self, planes: Tensor, radius_mm: float) -> Tensor:
        """The maximum over a square."""
        radius = max(1, round(radius_mm / self.pixel_mm))
        dilated = functional.max_pool2d(planes.float(), (1, 2 * radius + 1), 1, (0, radius))
        return functional.max_pool2d(dilated, (2 * radius + 1, 1), 1, (radius, 0))

    def erode(self, planes: Tensor, radius_mm: float) -> Tensor:
        return -self.dilate(-planes.float(), radius_mm)

    def compute_opening(self, planes: Tensor, radius_mm: float) -> Tensor:
        return self.dilate(self.erode(planes, radius_mm), radius_mm)

    def compute_closing(self, planes: Tensor, radius_mm: float) -> Tensor:
        return self.erode(self.dilate(planes, radius_mm), radius_mm)

    def find_sinus(self) -> Tensor:
        """What the kidney encloses."""
        return self.compute_opening(self.compute_closing(self.kidney > 0.5, 11) * (self.kidney < 0.3), 1.6)

    def compute_tissue_weight(self) -> Tensor:
        """0 at the bottom of the window, below which attenuation is unknown, and 1 from about -30 HU."""
        return ((self.hu - WINDOW_HU[0]) / 48).clamp(0, 1)


class RandCropTransformd(RandomizableTransform):
    """Applies `augment` to each crop with the probability `prob`. The other crops cost nothing."""

    def __init__(self, prob: float = 1.0) -> None:
        super().__init__(prob)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        tensors = {key: convert_to_tensor(data[key]) for key in (*PLANE_KEYS, *EXTRA_KEYS) if key in data}
        pixel_mm = np.asarray(data["pixel_mm"])
        if pixel_mm.ndim == 0:
            batch = self({key: tensor[None] for key, tensor in tensors.items()} | {"pixel_mm": pixel_mm[None]})
            return data | {key: batch[key][0] for key in PLANE_KEYS}
        selected = np.flatnonzero(self.R.random(len(pixel_mm)) < self.prob)
        if not len(selected):
            return data
        indices = torch.from_numpy(selected).to(tensors["image"].device, non_blocking=True)
        subset = {key: tensor.index_select(0, indices) for key, tensor in tensors.items()}
        crops = CropBatch(subset, float(pixel_mm[0]), self.R.randint(2**31))
        self.augment(crops)
        return data | {key: tensors[key].index_copy(0, indices, value) for key, value in crops.to_tensors().items()}

    @abstractmethod
    def augment(self, crops: CropBatch) -> None:
        """Replace planes of `crops`."""
