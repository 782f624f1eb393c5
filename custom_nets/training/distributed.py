"""Several processes under `torchrun`. With one process, each function is trivial."""

import os
from typing import Any

import torch
from torch import distributed, nn


def join_process_group(device: str) -> None:
    """Join the process group that `torchrun` describes, if it started this process."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        on_gpu = torch.device(device).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if on_gpu else "gloo")


def leave_process_group() -> None:
    if get_world_size() > 1:
        distributed.barrier()
        distributed.destroy_process_group()


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def get_rank() -> int:
    return distributed.get_rank() if get_world_size() > 1 else 0


def gather_from_ranks(value: Any) -> list[Any]:
    """Every rank's value, on every rank."""
    values = [value] * get_world_size()
    if get_world_size() > 1:
        distributed.all_gather_object(values, value)
    return values


def broadcast_buffers(network: nn.Module) -> None:
    """Give every rank the first one's running statistics, so that all score the network that is saved."""
    for buffer in network.buffers() if get_world_size() > 1 else ():
        distributed.broadcast(buffer, src=0)
