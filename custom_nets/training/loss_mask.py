"""The `loss_mask` key of a sample: as `label`, and 0 where the loss ignores it."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.transforms import Compose, Randomizable
from monai.utils import convert_to_tensor
from torch import Tensor
from torch.nn import functional

IGNORED_LOGIT = -14.0


def mask_ignored_logits(logits: Tensor, is_ignored: Tensor) -> Tensor:
    """Set `logits` to IGNORED_LOGIT where `is_ignored`. With a label of 0 there, no loss gives a gradient."""
    if logits.shape[2:] != is_ignored.shape[2:]:
        is_ignored = functional.interpolate(is_ignored.float(), logits.shape[2:]) > 0
    return logits.masked_fill(is_ignored, IGNORED_LOGIT)


class LossMaskAdapter(Randomizable):
    """Passes `loss_mask` through a spatial `transform` as further channels of `label`, so that they stay aligned."""

    def __init__(self, transform: Callable, channel_axis: int) -> None:
        self.transform, self.channel_axis = transform, channel_axis

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        if isinstance(self.transform, Randomizable):
            self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: dict[str, Any]) -> dict[str, Any] | list[dict[str, Any]]:
        if "loss_mask" not in data:
            return self.transform(data)
        label, loss_mask = convert_to_tensor(data["label"]), convert_to_tensor(data["loss_mask"])
        result = self.transform(data | {"label": torch.cat([label, 1 - loss_mask], self.channel_axis)})
        return list(map(self.split_label, result)) if isinstance(result, list) else self.split_label(result)

    def split_label(self, data: dict[str, Any]) -> dict[str, Any]:
        label, ignored = convert_to_tensor(data["label"]).chunk(2, self.channel_axis)
        return data | {"label": label, "loss_mask": 1 - ignored}


def compose_with_loss_mask(transforms: Sequence[Callable], channel_axis: int) -> Compose:
    """Return a Compose in which `loss_mask` follows each transform whose keys have both `image` and `label`."""

    def adapt_transform(transform: Callable) -> Callable:
        if isinstance(transform, Compose):
            transform.transforms = tuple(map(adapt_transform, transform.transforms))
        keys = {"image", "label", "loss_mask"}.intersection(getattr(transform, "keys", ()))
        return LossMaskAdapter(transform, channel_axis) if keys == {"image", "label"} else transform

    return Compose(list(map(adapt_transform, transforms)))
