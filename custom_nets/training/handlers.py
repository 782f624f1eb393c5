"""Ignite handlers for what MONAI's own do not do. Their order does not matter."""

import logging
import time
from dataclasses import dataclass

from ignite.engine import Events
from torch import nn
from tqdm import tqdm

from custom_nets.errors import InputError
from custom_nets.training import distributed
from custom_nets.training.run_directory import RunDirectory
from custom_nets.training.trainer import HistoryEvents, Trainer

logger = logging.getLogger(__name__)


@dataclass
class EncoderFreezeHandler:
    """Keeps `network.encoder` fixed, with its running statistics, for the first `epochs`."""

    epochs: int

    def attach(self, trainer: Trainer) -> None:
        if self.epochs and not hasattr(trainer.network, "encoder"):
            raise InputError(f"{type(trainer.network).__name__} has no `encoder` to freeze. Pass --frozen_epochs 0.")
        trainer.add_event_handler(Events.EPOCH_STARTED, self.set_frozen)

    def set_frozen(self, trainer: Trainer) -> None:
        if self.epochs:
            is_trainable = trainer.state.epoch > self.epochs
            trainer.network.get_submodule("encoder").requires_grad_(is_trainable).train(is_trainable)


@dataclass
class BatchNormFreezeHandler:
    """Normalises with the running statistics from `from_epoch` on, as inference does.

    A batch's own statistics depend on its crop size, so the network's confidence would too.
    """

    from_epoch: float

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.GET_BATCH_STARTED(event_filter=is_first_batch), self.freeze_statistics)

    def freeze_statistics(self, trainer: Trainer) -> None:
        for module in trainer.network.modules() if trainer.state.epoch >= self.from_epoch else ():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()


def is_first_batch(trainer: Trainer, _: int) -> bool:
    """This is after every EPOCH_STARTED handler, which may put the network in training mode."""
    return trainer.state.iteration % trainer.state.epoch_length == 0


@dataclass
class EarlyStoppingHandler:
    """Stops after `patience` epochs without a better validation score, from the unfreeze and across a resume."""

    patience: int
    frozen_epochs: int = 0

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(HistoryEvents.RECORDED, self.check_improvement)

    def check_improvement(self, trainer: Trainer) -> None:
        if trainer.state.epoch - max(trainer.best["epoch"], self.frozen_epochs) >= self.patience:
            logger.info("Stopping early: no gain since epoch %d.", trainer.best["epoch"])
            trainer.terminate()


@dataclass
class CheckpointHandler:
    """Writes the best weights, the resume state and the curves after each epoch, each atomically."""

    run_directory: RunDirectory

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(HistoryEvents.RECORDED, self.save_checkpoint)

    def save_checkpoint(self, trainer: Trainer) -> None:
        if distributed.get_rank() == 0:
            self.run_directory.save_progress(trainer)


class ProgressHandler:
    """A bar on a terminal, and a line after each epoch. Both give the time left in the whole run."""

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.STARTED, self.start_bar)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self.advance_bar)
        trainer.add_event_handler(HistoryEvents.RECORDED, self.log_epoch)
        trainer.add_event_handler(Events.COMPLETED, lambda: self.bar.close())

    def start_bar(self, trainer: Trainer) -> None:
        state = trainer.state
        self.steps, self.first_step = state.max_epochs * state.epoch_length, state.iteration
        self.started_s = time.monotonic()
        self.bar = tqdm(
            total=self.steps,
            initial=state.iteration,
            unit="step",
            smoothing=0,
            disable=bool(distributed.get_rank()) or None,
        )

    def advance_bar(self, trainer: Trainer) -> None:
        self.bar.set_description(f"Epoch {trainer.state.epoch}/{trainer.state.max_epochs}", refresh=False)
        self.bar.update()

    def log_epoch(self, trainer: Trainer) -> None:
        state, row = trainer.state, trainer.history[-1]
        if state.iteration == self.first_step:
            return
        step_s = (time.monotonic() - self.started_s) / (state.iteration - self.first_step)
        score = "" if row["validation_score"] is None else f", validation Dice {row['validation_score']:.4f}"
        remaining = tqdm.format_interval(step_s * (self.steps - state.iteration))
        with tqdm.external_write_mode():
            logger.info(
                "Epoch %d/%d: loss %.4f%s, %s left", state.epoch, state.max_epochs, row["loss"], score, remaining
            )
