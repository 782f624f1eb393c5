"""ImageNet weights from timm's model hub, and the input scaling that they expect."""

import torch
from torch import Tensor, nn

from custom_nets.errors import InputError


def download_weights(name: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        return load_file(hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # The hub client raises many unrelated types.
        raise InputError(
            f"The pretrained weights '{name}' could not be downloaded ({error}). Pass --pretrained false to "
            "train from random initialisation, or --weights BUNDLE to start from a trained bundle."
        ) from error


class ImageNetInput(nn.Module):
    """Repeat a greyscale image in 0-1 over three channels and apply ImageNet's normalisation."""

    mean: Tensor
    std: Tensor

    def __init__(self, size_multiple: int) -> None:
        super().__init__()
        self.size_multiple = size_multiple
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        rows, columns, multiple = image.shape[-2], image.shape[-1], self.size_multiple
        if rows % multiple != 0 or columns % multiple != 0:
            raise ValueError(
                f"Image height and width must be multiples of {multiple}, but the image is {rows}x{columns}. "
                f"{rows + -rows % multiple}x{columns + -columns % multiple} would work."
            )
        return ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
