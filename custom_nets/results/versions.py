"""The saved states of a case, each a mask with its result, in the subdirectory `versions`."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from custom_nets.io.atomic_files import compute_checksum, write_atomically
from custom_nets.io.atomic_publish import BACKUP_PREFIX
from custom_nets.results.case_result import RESULT_NAME, CaseResult, read_result, write_result

VERSIONS_DIRECTORY = "versions"


@dataclass(frozen=True)
class Version:
    number: int
    result: CaseResult
    mask_path: Path

    @property
    def is_conflict(self) -> bool:
        """Whether the save was refused, so that this was never the case's current state."""
        return any(flag.code == "save_conflict" for flag in self.result.flags)

    @property
    def title(self) -> str:
        status = "conflict, not applied" if self.is_conflict else self.result.review_status
        timestamp = (self.result.review.saved or "")[:16].replace("T", " ")
        return f"{self.number}. {'automatic' if status == 'unchecked' else status} {timestamp}".strip()


def get_version_path(directory: Path, number: int, name: str) -> Path:
    return directory / VERSIONS_DIRECTORY / f"{BACKUP_PREFIX}{number:04d}-{name}"


def list_version_numbers(directory: Path) -> list[int]:
    paths = (directory / VERSIONS_DIRECTORY).glob(f"{BACKUP_PREFIX}{'[0-9]' * 4}-{RESULT_NAME}")
    return sorted(int(path.name.split("-")[1]) for path in paths)


def read_versions(directory: Path) -> list[Version]:
    """Return the versions of the case in `directory`, oldest first."""
    versions = []
    for number in list_version_numbers(directory):
        result = read_result(get_version_path(directory, number, RESULT_NAME))
        versions.append(Version(number, result, get_version_path(directory, number, result.mask.file)))
    return [version for version in versions if version.mask_path.is_file()]


def save_version(directory: Path, result: CaseResult, mask_path: Path) -> Version:
    """Save a version unless an equal one exists. A mask other than the measured one is recorded as edited."""
    if (checksum := compute_checksum([mask_path])) != result.mask.sha256:
        mask, review = replace(result.mask, sha256=checksum, edited=True), replace(result.review, verdict=None)
        result = replace(result, mask=mask, review=review)
    if existing := next((version for version in read_versions(directory) if version.result == result), None):
        return existing
    number = max(list_version_numbers(directory), default=0) + 1
    with write_atomically(saved_path := get_version_path(directory, number, result.mask.file)) as partial_path:
        shutil.copyfile(mask_path, partial_path)
    write_result(get_version_path(directory, number, RESULT_NAME), result)
    return Version(number, result, saved_path)
