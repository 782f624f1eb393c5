"""Sampling more often the CT crops on which the network has false positives."""

from typing import Any

from ignite.engine import Events
from torch import Tensor
from torch.nn import functional

from custom_nets.training import distributed
from custom_nets.training.ct.crop_dataset import CTCropDataset
from custom_nets.training.trainer import Trainer

TOLERANCE_PIXELS = 3  # A false positive this close to the label is a boundary error.
PIXELS_PER_WEIGHT = 30
WEIGHT_RANGE = (0.3, 3.0)  # Below it, a slice is dropped from the record.
WEIGHT_DECAY = 0.6  # For each epoch in which a slice is sampled.


class HardNegativeMiner:
    """Starts at `from_epoch`: before that, false positives say more about the network than about the slice."""

    def __init__(self, dataset: CTCropDataset, from_epoch: int) -> None:
        self.dataset, self.from_epoch = dataset, from_epoch
        self.batches: list[tuple[list[tuple], Tensor]] = []
        """For each batch: its crops' slice index, row and column, and their counts of false positive pixels."""

    def attach(self, trainer: Trainer) -> None:
        trainer.stateful["mining"] = self
        trainer.add_event_handler(Events.EPOCH_STARTED, self.dataset.update_distribution)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self.record_batch)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self.merge_batches)

    def record_batch(self, trainer: Trainer) -> None:
        """The counts stay on the device, so the host does not wait for it."""
        if trainer.state.epoch < self.from_epoch:
            return
        logits, label, loss_mask = (trainer.last_step[key][:, :2] for key in ("pred", "label", "loss_mask"))
        near_label = functional.max_pool2d(label, 2 * TOLERANCE_PIXELS + 1, 1, TOLERANCE_PIXELS) > 0
        pixel_counts = ((logits > 0) & ~near_label & (loss_mask > 0.5)).any(dim=1).flatten(1).sum(1)
        columns = (trainer.state.batch[key].tolist() for key in ("slice_index", "crop_row", "crop_column"))
        self.batches.append((list(zip(*columns, strict=True)), pixel_counts))

    def merge_batches(self) -> None:
        """A slice earns the mean over its crops, so the weight does not depend on the length of an epoch."""
        local = [pair for crops, counts in self.batches for pair in zip(counts.tolist(), crops, strict=True)]
        by_slice: dict[int, list[list[float]]] = {}
        for pixel_count, (index, *point) in (pair for pairs in distributed.gather_from_ranks(local) for pair in pairs):
            by_slice.setdefault(index, []).append([min(pixel_count / PIXELS_PER_WEIGHT, 3 * WEIGHT_RANGE[1]), *point])
        record = self.dataset.hard_negatives
        for index, crops in by_slice.items():
            previous_weight, *previous_point = record.pop(index, [0, 0, 0])
            weight = min(sum(crop[0] for crop in crops) / len(crops), WEIGHT_RANGE[1])
            entry = max([weight, *max(crops)[1:]], [WEIGHT_DECAY * previous_weight, *previous_point])
            if entry[0] >= WEIGHT_RANGE[0]:
                record[index] = entry
        self.batches = []

    def state_dict(self) -> dict[str, Any]:
        return {"record": self.dataset.hard_negatives}

    def load_state_dict(self, state: dict) -> None:
        """Format 2 stored `repeats` and `places`. The weights of format 1 have no location, and are learnt again."""
        stored = {index: [state["repeats"][index], *point] for index, point in state.get("places", {}).items()}
        self.dataset.hard_negatives = state.get("record", stored)
