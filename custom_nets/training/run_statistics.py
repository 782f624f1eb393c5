"""What a finished run stores for comparisons: its cost, and its masks on a few test cases."""

import copy
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from custom_nets.cases.case import Case
from custom_nets.io.atomic_files import write_atomically
from custom_nets.transforms import Pipeline

EXAMPLE_COUNT = 6


def record_run_statistics(run: Path, pipeline: Pipeline, cases: Sequence[Case]) -> dict[str, float]:
    """Writes `examples.npz`. Operations and seconds are means for one case, from scan in memory to mask."""
    statistics = {"parameters": float(sum(parameter.numel() for parameter in pipeline.network.parameters()))}
    examples, seconds, operations = {}, [], []
    exact = copy.copy(pipeline)  # Operations are those of the network, without inference optimisations.
    exact.inferer = copy.copy(pipeline.inferer)
    exact.inferer.exact = True  # type: ignore[attr-defined]
    for case in sorted(cases, key=lambda case: case.name)[:: max(1, len(cases) // EXAMPLE_COUNT)][:EXAMPLE_COUNT]:
        scan = case.read()
        with FlopCounterMode(display=False) as counter:
            exact.predict_mask(scan)
        operations.append(counter.get_total_flops() / 2e9)
        started_s = time.perf_counter()
        prediction = pipeline.predict_mask(scan)
        seconds.append(time.perf_counter() - started_s)
        examples[f"case {case.name}"] = case.modality.scorer.extract_example_planes(
            scan, case.read_label(scan), prediction
        ).astype(np.uint8)
    with write_atomically(run / "examples.npz") as partial:
        np.savez_compressed(partial, allow_pickle=False, **examples)
    costs = (
        {"gmac_per_case": float(np.mean(operations)), "inference_s_per_case": float(np.mean(seconds))} if cases else {}
    )
    return statistics | costs | {"threads": torch.get_num_threads()}
