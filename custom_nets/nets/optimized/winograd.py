"""3x3 convolutions with a quarter of the multiplications (Lavin and Gray, CVPR 2016), for float32 on a CPU.

Each 6x6 tile of the input gives a 4x4 tile of the output. Tiles and kernels are moved to a space where the
convolution is 36 matrix products. PyTorch's own CPU kernels compute it directly.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom_nets.nets.optimized.precision import FULL_PRECISION

TILES_PER_GROUP = 200  # Few enough to stay in the cache.
MIN_TILES, MIN_CHANNELS = 48, 64  # Below these, the transforms cost more than they save.


def expand_transform_to_2d(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64)
    return torch.kron(matrix, matrix).float()


TILE_TRANSFORM = expand_transform_to_2d(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
KERNEL_TRANSFORM = expand_transform_to_2d(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
OUTPUT_TRANSFORM = expand_transform_to_2d(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def extract_tiles(image: Tensor, border: int) -> Tensor:
    """(B, C, H, W) to (B, tile rows, tile columns, C, size, size), where size is 4 + 2 * `border`."""
    padding = (0, 0, border, border + -image.shape[3] % 4, border, border + -image.shape[2] % 4)
    image = image.permute(0, 2, 3, 1)
    tile_size = 4 + 2 * border
    return (functional.pad(image, padding) if any(padding) else image).unfold(1, tile_size, 4).unfold(2, tile_size, 4)


def iterate_tile_groups(tiles: Tensor) -> Iterator[tuple[slice, slice]]:
    """Yield (image slice, tile row slice) pairs that select about TILES_PER_GROUP tiles each."""
    rows = max(1, TILES_PER_GROUP // tiles.shape[2])
    images = max(1, rows // tiles.shape[1])
    for image in range(0, len(tiles), images):
        for row in range(0, tiles.shape[1], rows):
            yield slice(image, image + images), slice(row, row + rows)


def transform_tiles(tiles: Tensor, transform: Tensor) -> Tensor:
    """(36, tiles, C)."""
    return (transform @ tiles.permute(4, 5, 0, 1, 2, 3).reshape(transform.shape[1], -1)).view(36, -1, tiles.shape[3])


def transform_kernels(weight: Tensor) -> Tensor:
    """(K, C, 3, 3) to (36, K, C)."""
    return (KERNEL_TRANSFORM @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, *weight.shape[:2])


def convolve(image: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
    tiles = extract_tiles(image, border=1)
    batch, rows, columns = tiles.shape[:3]
    output = image.new_empty(batch, rows, 4, columns, 4, len(bias))
    for group in iterate_tile_groups(tiles):
        products = transform_tiles(tiles[group], TILE_TRANSFORM) @ kernels.mT
        values = (OUTPUT_TRANSFORM @ products.view(36, -1)).view(4, 4, *tiles[group].shape[:3], -1)
        torch.add(values.permute(2, 3, 0, 4, 1, 5), bias, out=output[group])
    output = output.view(batch, 4 * rows, 4 * columns, -1)[:, : image.shape[2], : image.shape[3]]
    return output.contiguous().permute(0, 3, 1, 2).detach()  # Not a view, so that ReLU may work in place.


def compute_weight_gradient(image: Tensor, gradient: Tensor) -> Tensor:
    tiles, gradients = extract_tiles(image, border=1), extract_tiles(gradient, border=0)
    total = image.new_zeros(36, gradient.shape[1], image.shape[1])
    for group in iterate_tile_groups(tiles):
        total.baddbmm_(
            transform_tiles(gradients[group], OUTPUT_TRANSFORM.T).mT, transform_tiles(tiles[group], TILE_TRANSFORM)
        )
    return (KERNEL_TRANSFORM.T @ total.view(36, -1)).view(3, 3, *total.shape[1:]).permute(2, 3, 0, 1)


class Winograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(image, weight)
        return convolve(image, transform_kernels(weight), bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        image, weight = context.saved_tensors
        needs_image_gradient, needs_weight_gradient, needs_bias_gradient = context.needs_input_grad
        return (
            convolve(gradient, transform_kernels(weight.flip(2, 3)).mT, image.new_zeros(image.shape[1]))
            if needs_image_gradient
            else None,
            compute_weight_gradient(image, gradient) if needs_weight_gradient else None,
            gradient.sum((0, 2, 3)) if needs_bias_gradient else None,
        )


class Conv3x3(nn.Conv2d):
    """A padded `nn.Conv2d` that uses Winograd's algorithm where it is faster. Exports use direct convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and self.is_winograd_faster(input):
            return self.apply_winograd(input)
        return self._conv_forward(input, self.weight, self.bias)

    @torch.jit.unused
    def is_winograd_faster(self, image: Tensor) -> bool:
        return (
            not (FULL_PRECISION.get() or torch.jit.is_tracing() or torch.compiler.is_compiling())
            and image.is_cpu
            and image.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and min(self.in_channels, self.out_channels) >= MIN_CHANNELS
            and image[:, 0].numel() >= 16 * MIN_TILES
        )

    @torch.jit.unused
    def apply_winograd(self, image: Tensor) -> Tensor:
        return Winograd.apply(image, self.weight, self.bias)
