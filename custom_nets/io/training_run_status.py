"""A training run's status file."""

from pathlib import Path
from typing import Any

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_versioned_json

RUN_FORMAT = 3


def read_run_status(path: Path) -> dict[str, Any]:
    if not (path / "run.json").is_file():
        raise InputError(f"{path} is not a training run: it has no run.json.")
    return read_versioned_json(path / "run.json", RUN_FORMAT)
