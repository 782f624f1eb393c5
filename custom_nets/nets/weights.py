"""`model.pt`: a bare state dict, loaded as tensors only and strictly."""

from pathlib import Path

import torch
from torch import nn

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors, write_atomically


def add_cyst_output(head: torch.Tensor) -> torch.Tensor:
    """Append a cyst channel, initialised as a low-confidence copy of the tumour channel."""
    return torch.cat([head, head[1:] - 4 if head.ndim == 1 else head[1:] / 2])


def load_weights(network: nn.Module, path: Path, add_cyst: bool = False) -> None:
    """With `add_cyst`, two-class CT weights may initialise a network that has a third output."""
    with wrap_read_errors(path, "a state dict of tensors"):
        state = torch.load(path, map_location="cpu", weights_only=True)
        actual_shapes = {key: tuple(getattr(tensor, "shape", ())) for key, tensor in state.items()}
    expected_shapes = {key: tuple(tensor.shape) for key, tensor in network.state_dict().items()}
    if add_cyst:
        for key in expected_shapes.keys() & actual_shapes.keys():
            if actual_shapes[key][:1] == (2,) and expected_shapes[key] == (3, *actual_shapes[key][1:]):
                state[key], actual_shapes[key] = add_cyst_output(state[key]), expected_shapes[key]
    if mismatched_keys := sorted(
        key
        for key in actual_shapes.keys() | expected_shapes.keys()
        if actual_shapes.get(key) != expected_shapes.get(key)
    ):
        key = mismatched_keys[0]
        raise InputError(
            f"{path} does not match the network in the config: {len(mismatched_keys)} tensors differ, such as {key}, "
            f"which is {actual_shapes.get(key, 'absent')} in the file and {expected_shapes.get(key, 'absent')} in the "
            "network. Use the configs that came with these weights."
        )
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise InputError(f"{path} contains NaN or infinite values.")
    if not any(parameter.is_meta for parameter in network.parameters()):  # A meta network is only validated.
        network.load_state_dict(state)


def save_weights(network: nn.Module, path: Path, dtype: torch.dtype = torch.float32) -> None:
    state = {
        key: tensor.to("cpu", dtype if tensor.is_floating_point() else tensor.dtype).contiguous()
        for key, tensor in network.state_dict().items()
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save(state, file)
