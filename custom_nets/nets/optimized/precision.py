"""Which number format and shortcuts to compute with."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import nn

FULL_PRECISION = ContextVar("exact", default=False)


def get_autocast_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it. Emulated bfloat16 can be hundreds of times slower."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, amp: bool) -> torch.autocast:
    dtype = get_autocast_dtype(device)
    enabled = amp and dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled=enabled)


@contextmanager
def use_precision(device: torch.device, amp: bool, exact: bool) -> Iterator[None]:
    """The fastest for the device or, if `exact`, plain float32."""
    token = FULL_PRECISION.set(exact)
    try:
        with autocast(device, amp and not exact):
            yield
    finally:
        FULL_PRECISION.reset(token)


def move_to_device(network: nn.Module, device: torch.device | str) -> nn.Module:
    """With the channels last in memory, which convolutions run faster on."""
    is_3d = any(parameter.ndim == 5 for parameter in network.parameters())
    layout = torch.channels_last_3d if is_3d else torch.channels_last
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]
