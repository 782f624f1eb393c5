"""Data sets of random samples. A batch depends on the seed and its index alone, so that a run resumes exactly."""

import multiprocessing
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from monai.data import Dataset

from custom_nets.cases.case import Case
from custom_nets.training import distributed
from custom_nets.training.loss_mask import compose_with_loss_mask

Sample = dict[str, Any]


class RandomSampleDataset(Dataset, ABC):
    """`data` lists labelled cases. `deterministic_transforms` run once on each, the rest of `transform` on samples."""

    def __init__(
        self,
        data: Sequence[dict],
        transform: Callable,
        deterministic_transforms: Sequence[Callable],
        samples_per_epoch: int,
        seed: int,
    ) -> None:
        super().__init__(data, transform)
        self.cases: list[Case] = [entry["case"] for entry in data]
        self.deterministic = list(deterministic_transforms)
        self.random = compose_with_loss_mask(
            [step for step in self.transform.transforms if step not in self.deterministic], channel_axis=0
        )
        self.seed, self.rank, self.world_size = seed, distributed.get_rank(), distributed.get_world_size()
        self.length, self.epoch = max(1, samples_per_epoch // self.world_size), 1

    @abstractmethod
    def load_cases(self) -> None:
        """Read the cases, so that a bad one stops the run before it starts."""

    @abstractmethod
    def generate_samples(self, rng: np.random.Generator, count: int) -> list[Sample]:
        """Return the input of the random transforms."""

    @abstractmethod
    def finalise_sample(self, sample: Sample) -> Sample:
        """Return `image`, `label` and perhaps `loss_mask` as the trainer takes them."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Sample:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        if torch.utils.data.get_worker_info():
            cv2.setNumThreads(0)  # The workers already fill the cores.
        sample_index = ((self.epoch - 1) * self.length + indices[0]) * self.world_size + self.rank
        rng = np.random.default_rng([self.seed, sample_index])
        self.random.set_random_state(int(rng.integers(2**31)))
        results = self.random(self.generate_samples(rng, len(indices)))
        return [
            self.finalise_sample(sample)
            for result in results
            for sample in (result if isinstance(result, list) else [result])
        ]


def get_start_method(workers: int) -> str | None:
    """A forked worker starts at once."""
    return "fork" if workers and sys.platform == "linux" else None


def get_worker_count(workers: int | None) -> int:
    """By default, none where each would have to import everything again in each epoch. A GPU needs many."""
    if workers is not None:
        return workers
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    return (
        max(1, min(16, len(os.sched_getaffinity(0)) // distributed.get_world_size() - 1))
        if torch.cuda.is_available()
        else 1
    )
