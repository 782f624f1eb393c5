"""Replacing a set of generated files atomically, with a backup of any file that a user wrote or changed."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from custom_nets.io.atomic_files import compute_checksum, write_atomically

BACKUP_PREFIX = "kept-"
PARTIAL_PREFIX = ".partial-"
PENDING_DIRECTORY = ".pending"


def back_up_file(path: Path) -> Path:
    """Copy `path` to a name that contains its checksum, so that each content is backed up once."""
    checksum = compute_checksum([path])
    for digit_count in (8, len(checksum)):  # The user may have changed an earlier backup.
        backup_path = path.with_name(f"{BACKUP_PREFIX}{checksum[:digit_count]}-{path.name}")
        if not backup_path.exists() or compute_checksum([backup_path]) == checksum:
            break
    if not backup_path.exists():
        with write_atomically(backup_path) as partial_path:
            shutil.copyfile(path, partial_path)
    return backup_path


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary subdirectory of `directory`, for the next version of its files."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=directory) as name:
        yield Path(name)


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return the checksum of each file below `directory`, by relative path."""
    paths = [path for path in sorted(directory.rglob("*")) if path.is_file()]
    return {path.relative_to(directory).as_posix(): compute_checksum([path]) for path in paths}


def publish_files(staging_directory: Path, directory: Path, generated_checksums: Mapping[str, str]) -> list[Path]:
    """Move the staged files into `directory`, all or none.

    Args:
        staging_directory: From `create_staging_directory(directory)`.
        directory: The destination.
        generated_checksums: The files of the previous publication. One that is unchanged and not staged is deleted.

    Returns:
        The backups of the replaced files that the user had written or changed.
    """
    finish_publishing(directory)
    staged_checksums = compute_checksums(staging_directory)
    backups = [
        back_up_file(path)
        for name, checksum in staged_checksums.items()
        if (path := directory / name).exists()
        and compute_checksum([path]) not in (checksum, generated_checksums.get(name))
    ]
    staging_directory.replace(directory / PENDING_DIRECTORY)
    finish_publishing(directory, is_recovery=False)
    for name in generated_checksums.keys() - staged_checksums.keys():
        path = directory / name
        is_inside = path.resolve().is_relative_to(directory.resolve())
        if is_inside and path.is_file() and compute_checksum([path]) == generated_checksums[name]:
            path.unlink()
    return backups


def finish_publishing(directory: Path, is_recovery: bool = True) -> None:
    """Move the pending files into `directory`. JSON files go last, because they list the others.

    During recovery from a killed process, a file that was modified in the meantime is backed up.
    """
    if not (pending_directory := directory / PENDING_DIRECTORY).is_dir():
        return
    paths = sorted(pending_directory.rglob("*"), key=lambda path: (path.suffix == ".json", path))
    targets = {path: directory / path.relative_to(pending_directory) for path in paths if path.is_file()}
    for path, target in targets.items():
        target.parent.mkdir(exist_ok=True)
        if is_recovery and target.exists() and target.stat().st_mtime_ns > path.stat().st_mtime_ns:
            back_up_file(target)
    for path, target in targets.items():
        path.replace(target)
    shutil.rmtree(pending_directory)
