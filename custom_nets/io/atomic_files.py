"""Atomic writing, JSON files and checksums."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from custom_nets.errors import InputError
from custom_nets.io.size_limits import check_text_size

JSON_DECIMAL_PLACES = 4


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def wrap_read_errors(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except Exception as error:
        raise InputError(f"{path} cannot be read as {kind}; it may be cut short or damaged ({error}).") from error


def write_text(path: Path, text: str) -> None:
    """The bytes of a file name that are not UTF-8 become escapes, which JSON reads back."""
    with write_atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    with wrap_read_errors(path, "JSON"):
        check_text_size(path)
        return json.loads(path.read_bytes())


def read_versioned_json(path: Path, known_version: int) -> dict[str, Any]:
    """Read a JSON file that kidneyseg wrote. Raise InputError if its format is newer than `known_version`."""
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} has no format_version, so kidneyseg did not write it.")
    if version > known_version:
        raise InputError(f"{path} has format {version}; this release reads up to {known_version}. Upgrade kidneyseg.")
    return content


def compute_checksum(paths: Iterable[Path]) -> str:
    """SHA-256 of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def get_stem(path: Path) -> str:
    """The name without its extension. The last number of a DICOM UID is no extension."""
    if path.name.lower().endswith(".nii.gz"):
        return path.name[: -len(".nii.gz")]
    return path.name if path.suffix[1:].isdigit() else path.stem


def list_visible_children(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))


def to_json_value(value: Any) -> Any:
    """JSON values, rounded. A reason appears only beside a null."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        return {name: to_json_value(entry) for name, entry in value.items() if name != "reason" or entry}
    if isinstance(value, list | tuple | np.ndarray):
        return [to_json_value(entry) for entry in value]
    return round(float(value), JSON_DECIMAL_PLACES) if isinstance(value, float | np.floating) else value
