"""`ResultStore` owns an output directory: its locks, case directories and failure records."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum, read_json, wrap_read_errors, write_json
from custom_nets.io.atomic_publish import PARTIAL_PREFIX, PENDING_DIRECTORY, finish_publishing, publish_files
from custom_nets.io.file_lock import acquire_file_lock
from custom_nets.results.case_result import RESULT_NAME, CaseResult, OverrideValues, write_result
from custom_nets.results.migrations import RESULT_FORMAT, migrate_failure
from custom_nets.results.stored_case import StoredCase

FAILURE_PREFIX = ".failed-"  # Failure records are files, so that every subdirectory is a case.


class Failure(Struct, frozen=True, kw_only=True):
    """A case that could not be processed, with the request needed to retry it."""

    format_version: int = RESULT_FORMAT
    name: str
    error: str
    files: Annotated[tuple[str, ...], Meta(min_length=1)]
    part: str = ""
    header_modality: str | None
    overrides: OverrideValues = field(name="stated")
    analysis: str
    exports: tuple[str, ...]
    bundles: tuple[str, ...]
    identifiers: bool
    verdict: Literal["rejected"] | None = None
    """Set by a reviewer who has decided that the scan is unusable."""


@dataclass(frozen=True)
class ResultStore:
    directory: Path

    def list_case_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.directory.glob(f"*/{RESULT_NAME}"))

    def has_result(self, name: str) -> bool:
        return (self.directory / name / RESULT_NAME).exists()

    def read_case(self, name: str) -> StoredCase:
        return StoredCase.from_directory(self.directory / name)

    def publish_case(self, staging_directory: Path, result: CaseResult, previous: StoredCase | None) -> list[Path]:
        """Publish the staged files and then `result`, all or none. Requires `lock_case`.

        The caller must have backed up a user's mask that a staged mask replaces.

        Returns:
            The backups of files that kidneyseg had not written.
        """
        directory = self.directory / result.case
        write_result(staging_directory / RESULT_NAME, result)
        replaced = {
            name: compute_checksum([directory / name])
            for name in (result.mask.file, RESULT_NAME)
            if (staging_directory / name).exists() and (directory / name).exists()
        }
        return publish_files(staging_directory, directory, (previous.result.files if previous else {}) | replaced)

    def rename_case(self, name: str, new_name: str) -> None:
        with self.lock_case(name):
            (self.directory / name).rename(self.directory / new_name)

    def finish_interrupted_cases(self) -> bool:
        """Complete the publications that a killed process began. Return whether there were any."""
        names = [path.parent.name for path in self.directory.glob(f"*/{PENDING_DIRECTORY}")]
        for name in names:
            with self.lock_case(name):
                pass
        return bool(names)

    def lock_case(self, name: str) -> AbstractContextManager[None]:
        """All cases share 256 lock files."""
        return lock_directory(self.directory / name, self.directory / f".lock-{hash_text(name)[:2]}")

    def lock_index(self) -> AbstractContextManager[None]:
        return lock_directory(self.directory, self.directory / ".lock-index")

    @contextmanager
    def lock_run(self, shard_number: int, shard_count: int) -> Iterator[None]:
        """Exclude a second run of the same shard."""
        path = self.directory / (f".lock-{shard_number}-of-{shard_count}" if shard_count > 1 else ".lock")
        with ExitStack() as stack:
            try:
                stack.enter_context(acquire_file_lock(path, timeout_s=0))
            except TimeoutError as error:
                raise InputError(
                    f"Another run is writing to {self.directory}. Wait for it, or choose another --output. {error}"
                ) from error
            yield

    def read_failures(self) -> dict[Path, Failure]:
        """Return the failure records by their paths."""
        failures = {}
        for path in sorted(self.directory.glob(f"{FAILURE_PREFIX}*.json")):
            with suppress(InputError), wrap_read_errors(path, "a failure"):  # Another shard may have removed it.
                failures[path] = msgspec.convert(migrate_failure(read_json(path)), Failure)
        return failures

    def save_failure(self, failure: Failure) -> None:
        """Write `failure`, in place of any record of the same input."""
        with self.lock_index():
            path = self.directory / f"{FAILURE_PREFIX}{hash_text(failure.files[0] + failure.part)}.json"
            write_json(path, msgspec.to_builtins(failure))
            format_2_path = self.directory / f"{FAILURE_PREFIX}{hash_text(failure.name)}.json"
            if format_2_path.exists() and read_json(format_2_path)["files"] == list(failure.files):
                format_2_path.unlink()

    def remove_failures(self, input_files: set[str]) -> None:
        """Remove the records that involve any of `input_files`, and those whose input the user has deleted."""
        for path, failure in self.read_failures().items():
            first_input = Path(failure.files[0])
            is_deleted = first_input.parent.is_dir() and not first_input.exists()
            if is_deleted or not input_files.isdisjoint(failure.files):
                path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path, lock_path: Path) -> Iterator[None]:
    """Hold `lock_path`, after completing or discarding the files that a killed process left in `directory`."""
    with acquire_file_lock(lock_path):
        finish_publishing(directory)
        for path in directory.glob(f"{PARTIAL_PREFIX}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        yield


def hash_text(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
