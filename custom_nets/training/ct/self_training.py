"""Self-training: the network in training labels the scans that have no mask."""

import logging
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import torch
from ignite.engine import Events
from monai.networks import eval_mode
from torch import Tensor
from torch.nn import functional

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, write_atomically, write_json
from custom_nets.nets.optimized.precision import autocast
from custom_nets.training import distributed
from custom_nets.training.ct.crop_dataset import CTCropDataset
from custom_nets.training.ct.pseudo_labels import CLASS_BITS, PseudoLabels, derive_labels, encode_labels
from custom_nets.training.ct.slice_cache import compute_class_areas_mm2
from custom_nets.training.run_directory import RunDirectory
from custom_nets.training.trainer import Trainer
from custom_nets.transforms.ct.inferer import infer_tta_variant

logger = logging.getLogger(__name__)
TTA_VARIANTS = ((1.0, False), (1.2, True), (0.85, True))  # Scale, and whether mirrored.
SLICES_PER_BATCH = 16


class SelfTrainingHandler:
    """Renews the pseudo-labels every `interval` epochs from `from_epoch`. They are stored in the run, for a resume."""

    def __init__(
        self, dataset: CTCropDataset, run_directory: RunDirectory, from_epoch: int, interval: int, size_multiple: int
    ) -> None:
        self.dataset, self.directory = dataset, run_directory.path / "pseudo_labels"
        self.from_epoch, self.interval = from_epoch, interval
        self.size_multiple = size_multiple

    def attach(self, trainer: Trainer) -> None:
        if self.dataset.unlabelled_cases and self.from_epoch > trainer.state.max_epochs:
            raise InputError(
                f"--unlabelled_dir has no effect before epoch {self.from_epoch} (--self_train_from_epoch)."
            )
        trainer.add_event_handler(Events.EPOCH_STARTED, self.update_labels)

    def update_labels(self, trainer: Trainer) -> None:
        epoch, scans = trainer.state.epoch, self.dataset.unlabelled_scans
        if epoch < self.from_epoch or not scans:
            return
        if (epoch - self.from_epoch) % self.interval == 0 or not self.directory.exists():
            with eval_mode(trainer.network):
                for scan_class, indices in list(self.group_series())[
                    distributed.get_rank() :: distributed.get_world_size()
                ]:
                    self.label_series(trainer, indices, scan_class)
            distributed.gather_from_ranks(None)
        elif self.dataset.pseudo_labels:
            return
        self.dataset.pseudo_labels = {
            scan.path: PseudoLabels(self.directory / f"{index}.npy", **read_json(self.directory / f"{index}.json"))
            for index, scan in enumerate(scans)
        }
        self.dataset.update_distribution()
        is_usable = np.concatenate([labels.is_usable for labels in self.dataset.pseudo_labels.values()])
        logger.info("Self-training on %d of %d slices without a mask.", is_usable.sum(), len(is_usable))

    def group_series(self) -> Iterator[tuple[str | None, list[int]]]:
        """Yield each volume alone, and a patient's consecutive single slices of one size and class together."""

        def get_key(index: int) -> tuple:
            (case, scan_class), scan = self.dataset.unlabelled_cases[index], self.dataset.unlabelled_scans[index]
            series = index if len(scan.positions_mm) > 1 else (case.patient, scan.pixel_mm, scan.open_slices().shape)
            return scan_class, series

        for (scan_class, _), indices in groupby(range(len(self.dataset.unlabelled_scans)), get_key):
            yield scan_class, list(indices)

    def label_series(self, trainer: Trainer, indices: list[int], scan_class: str | None) -> None:
        scans = [self.dataset.unlabelled_scans[index] for index in indices]
        slices = np.concatenate([scan.open_slices()[:, :1] for scan in scans])
        size = np.maximum(np.rint(np.multiply(slices.shape[2:], scans[0].pixel_mm) / self.dataset.pixel_mm), 1)
        batches = [
            functional.interpolate(
                batch.to(trainer.state.device) / 255, size.astype(int).tolist(), mode="bilinear", antialias=True
            )
            for batch in torch.from_numpy(slices).split(SLICES_PER_BATCH)
        ]
        with autocast(trainer.state.device, trainer.use_mixed_precision):
            variants = torch.cat([self.predict_variants(trainer.network, batch) for batch in batches], 1)
        probabilities, ignore, is_usable = derive_labels(variants, torch.cat(batches), scan_class)
        codes, start = encode_labels(probabilities, ignore, slices.shape[2:]), 0
        for index, scan in zip(indices, scans, strict=True):
            span = slice(start, start := start + len(scan.positions_mm))
            with write_atomically(self.directory / f"{index}.npy") as partial_path:
                np.save(partial_path, codes[span])
            areas_mm2 = compute_class_areas_mm2(codes[span] & CLASS_BITS, scan.pixel_mm)
            write_json(
                self.directory / f"{index}.json",
                {"class_areas_mm2": areas_mm2.tolist(), "is_usable": is_usable[span].tolist()},
            )

    def predict_variants(self, network: torch.nn.Module, image: Tensor) -> Tensor:
        logits = [infer_tta_variant(network, image, self.size_multiple, *variant) for variant in TTA_VARIANTS]
        return torch.stack(logits).sigmoid()
