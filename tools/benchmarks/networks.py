"""Milliseconds an image for a paper's network, as JSON: python -m tools.benchmarks.networks NAME ours|plain."""

import json
import sys
import timeit

import torch

from custom_nets.malloc_tuning import retain_freed_memory
from custom_nets.nets import PSTUNet, TAMUNet
from custom_nets.nets.optimized.precision import autocast
from tools.benchmarks.reference_networks import create_reference_network

BATCH, WARM_UP, REPEATS = 4, 2, 3
NETWORKS = {"TAMUNet": (TAMUNet, 224), "PST-UNet": (PSTUNet, 256)}


def time_network(name: str, is_optimized: bool) -> dict[str, float]:
    torch.manual_seed(0)
    (network_class, size), device = NETWORKS[name], torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network, image = network_class().to(device), torch.rand(BATCH, 1, size, size, device=device)
    network = network.to(memory_format=torch.channels_last) if is_optimized else create_reference_network(network)
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9)
    if is_optimized:
        retain_freed_memory()

    def run_inference() -> float:
        with torch.no_grad(), autocast(device, amp=is_optimized):
            return network.eval()(image).sum().item()

    def run_training_step() -> float:
        optimizer.zero_grad()
        with autocast(device, amp=is_optimized):
            logits = network.train()(image)
        loss = logits.float().sigmoid().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    # The mean, because stochastic depth makes some steps shorter than others.
    return {
        work: 1000 / BATCH / REPEATS * sum(timeit.repeat(step, number=1, repeat=WARM_UP + REPEATS)[WARM_UP:])
        for work, step in (("inference", run_inference), ("training step", run_training_step))
    }


if __name__ == "__main__":
    print(json.dumps(time_network(sys.argv[1], sys.argv[2] == "ours")))
