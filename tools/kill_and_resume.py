"""Kills training and a cohort at random moments, and checks that each resumes: python -m tools.kill_and_resume."""

import contextlib
import io
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from custom_nets.cli.main import main
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from tests.bundle_runner import TINY_TAMUNET, run_config

KILLS = 20


def run_training(output: Path) -> None:
    """Resume the run in `output` if it has a run.json, and otherwise start one."""
    started = [path.parent for path in output.glob("*/run.json")]
    settings = TINY_TAMUNET | {"epochs": 5, "frozen_epochs": 2, "samples_per_epoch": 24, "output_dir": output}
    run_config("training", "tamunet_spect", "train", **({"resume": started[0]} if started else settings))


def read_training_outcome(output: Path) -> object:
    (run,) = (path.parent for path in output.glob("*/run.json"))
    states = (torch.load(run / "models/model.pt"), torch.load(run / "resume.pt")["network"])
    return [tensor.tolist() for state in states for tensor in state.values()], (run / "scores.json").read_text()


def run_cohort(studies: Path, output: Path) -> None:
    main(["renogram", str(studies), "--output", str(output)])


def read_cohort_outcome(output: Path) -> object:
    return {path.relative_to(output): compute_checksum([path]) for path in output.rglob("*") if path.is_file()}


def run_in_subprocess(
    job: Callable[[Path], None], output: Path, timeout_s: float | None = None, signal_number: int = 0
) -> bool:
    """Return whether `job` succeeded. After `timeout_s`, its process receives `signal_number`."""

    def run_silently() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            job(output)

    process = multiprocessing.get_context("fork").Process(target=run_silently)
    process.start()
    process.join(timeout_s)
    if process.is_alive():
        os.kill(process.pid, signal_number)
        process.join()
    return process.exitcode == 0


def check_resumption(
    name: str, job: Callable[[Path], None], read_outcome: Callable[[Path], object], directory: Path
) -> bool:
    started_s = time.monotonic()
    assert run_in_subprocess(job, directory / "uninterrupted")
    duration_s, rng, matches = time.monotonic() - started_s, np.random.default_rng(0), []
    while len(matches) < KILLS:
        output = Path(tempfile.mkdtemp(dir=directory))
        signal_number = signal.SIGINT if len(matches) % 4 == 3 else signal.SIGKILL
        if not run_in_subprocess(job, output, rng.uniform(0, duration_s), signal_number):
            matches.append(
                run_in_subprocess(job, output) and read_outcome(output) == read_outcome(directory / "uninterrupted")
            )
    print(f"{name}: {sum(matches)} of {KILLS} kills resumed to the result of the uninterrupted run.")
    return all(matches)


if __name__ == "__main__":
    torch.set_num_threads(1)  # Its thread pool does not survive a fork.
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for seed in range(6):
            save_study(
                simulate_study(seed, name="paper", matrix=64, transplant=False), directory / f"studies/study_{seed}"
            )
        passed = [
            check_resumption("Training", run_training, read_training_outcome, directory / "training"),
            check_resumption(
                "A cohort", partial(run_cohort, directory / "studies"), read_cohort_outcome, directory / "cohort"
            ),
        ]
    sys.exit(not all(passed))
