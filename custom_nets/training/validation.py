"""Scoring whole scans: in MONAI's evaluator after each epoch, and at the end of a run. The ranks share the cases."""

from dataclasses import dataclass
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.transforms import Compose, Transform
from torch import Tensor

from custom_nets.cases.metric_accumulator import MetricAccumulator
from custom_nets.modality_registry import MODALITIES
from custom_nets.training import distributed
from custom_nets.transforms.pipeline import apply_transforms


def prepare_validation_batch(
    batch: dict[str, Any], device: torch.device, non_blocking: bool = False
) -> tuple[Tensor, Tensor]:
    """The evaluator's `prepare_batch`. The label stays on the scan's grid, as (1, 1, ...) classes."""
    return torch.as_tensor(batch["image"])[None].to(device), torch.from_numpy(batch["truth"].copy())[None, None]


@dataclass
class PostprocessBatchd(Transform):
    """Runs the postprocessing on a batch of one scan. `pred` becomes (1, 1, ...) classes, for MONAI's metrics."""

    postprocessing: Compose

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        result = apply_transforms(self.postprocessing.transforms, data | {"pred": data["pred"][0]})
        return result | {"pred": torch.as_tensor(result["pred"])[None]}


@dataclass
class KeyMetric:
    """The key metric: the modality's own mean of Dice, over patients and ranks. It is 1 if every mask is empty."""

    modality: str

    def attach(self, evaluator: Engine, name: str) -> None:
        evaluator.add_event_handler(Events.EPOCH_STARTED, self.reset)
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self.add_case)
        evaluator.add_event_handler(Events.EPOCH_COMPLETED, self.compute_metric, name)

    def reset(self) -> None:
        self.accumulator = MetricAccumulator(MODALITIES[self.modality], "validation", surfaces=False)

    def add_case(self, evaluator: Any) -> None:
        batch = evaluator.state.batch
        self.accumulator.add_case(batch["case"], batch["scan"], evaluator.state.output["pred"][0, 0].numpy())

    def compute_metric(self, evaluator: Engine, name: str) -> None:
        score = merge_across_ranks(self.accumulator).compute_scores().summary["key_score"]
        evaluator.state.metrics[name] = 1.0 if score is None else score


def merge_across_ranks(accumulator: MetricAccumulator) -> MetricAccumulator:
    """With each case once."""
    accumulator.entries = list(
        {
            entry[0]: entry for entries in distributed.gather_from_ranks(accumulator.entries) for entry in entries
        }.values()
    )
    return accumulator
