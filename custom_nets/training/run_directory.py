"""The directory that a training run writes. It is itself a bundle."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors, write_atomically, write_json
from custom_nets.io.csv_tables import write_table
from custom_nets.io.file_lock import acquire_file_lock
from custom_nets.io.training_run_status import RUN_FORMAT
from custom_nets.nets.weights import save_weights
from custom_nets.training import distributed
from custom_nets.training.trainer import Trainer


class RunDirectory:
    """Nothing is written before `open`. Only the first rank creates, locks and writes the directory.

    It is also the `summary_writer` of MONAI's TensorBoard handlers, whose default would create a directory at once.
    """

    def __init__(self, output_dir: str, method: str, resume: str | None = None) -> None:
        self.method = method
        self.summary_writer: SummaryWriter | None = None
        name = f"{method}_{datetime.now():%Y%m%d_%H%M%S}_{secrets.token_hex(2)}"  # Folds may start in one second.
        self.path = (
            Path(str(output_dir)) / distributed.gather_from_ranks(name)[0] if resume is None else Path(str(resume))
        )

    @contextmanager
    def open(self) -> Iterator[None]:
        if distributed.get_rank():
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = acquire_file_lock(self.path / ".lock", timeout_s=0)
        except TimeoutError as error:
            raise InputError(f"Another process is training in {self.path}.") from error
        with lock:
            for leftover in list(self.path.rglob(".partial-*")):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
            with SummaryWriter(self.path / "tensorboard") as self.summary_writer:
                yield

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        if self.summary_writer:
            self.summary_writer.add_scalar(tag, value, step)

    def flush(self) -> None:
        if self.summary_writer:
            self.summary_writer.flush()

    def write_status(self, **status: Any) -> None:
        write_json(self.path / "run.json", {"format_version": RUN_FORMAT, "method": self.method, **status})

    def save_progress(self, trainer: Trainer) -> None:
        """The weights go first: if a kill comes between the two, the resumed run repeats this epoch."""
        if trainer.best is trainer.history[-1]:
            save_weights(trainer.network, self.path / "models/model.pt")
        with write_atomically(self.path / "resume.pt") as partial, partial.open("wb") as file:
            torch.save(trainer.get_resume_state(), file)
        write_table(self.path / "curves.csv", trainer.history)

    def restore_trainer(self, trainer: Trainer) -> bool:
        """Whether the run had saved any state."""
        path = self.path / "resume.pt"
        if path.exists():
            with wrap_read_errors(path, "a run's resume state"):
                trainer.load_resume_state(torch.load(path, map_location="cpu", weights_only=True))
        elif (self.path / "curves.csv").exists():
            raise InputError(f"{path} is gone, so the run cannot be resumed. Start from it with --weights {self.path}.")
        return path.exists()
