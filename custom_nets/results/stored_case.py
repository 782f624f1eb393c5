"""A snapshot of a case directory: its result, and how its files differ from what the result records."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from custom_nets.io.atomic_files import compute_checksum
from custom_nets.results.case_result import (
    RESULT_NAME,
    CaseResult,
    Review,
    ReviewStatus,
    ScanInput,
    create_case_id,
    read_result,
)


@dataclass(frozen=True, kw_only=True)
class StoredCase:
    directory: Path
    result: CaseResult
    mask_sha256: str | None
    """The current checksum of the mask file, or None if the file is missing."""
    has_all_files: bool

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        result = read_result(directory / RESULT_NAME)
        mask_path = directory / result.mask.file
        return cls(
            directory=directory,
            result=result,
            mask_sha256=compute_checksum([mask_path]) if mask_path.is_file() else None,
            has_all_files=all((directory / name).exists() for name in result.files),
        )

    @property
    def mask_path(self) -> Path:
        return self.directory / self.result.mask.file

    @property
    def is_mask_changed(self) -> bool:
        """Whether another program has modified the mask since it was measured."""
        return self.mask_sha256 not in (None, self.result.mask.sha256)

    @property
    def is_mask_edited(self) -> bool:
        return self.is_mask_changed or self.result.mask.edited

    @property
    def review(self) -> Review:
        """The stored review. A change of the mask voids its verdict."""
        return replace(self.result.review, verdict=None) if self.is_mask_changed else self.result.review

    @property
    def review_status(self) -> ReviewStatus:
        return "corrected" if self.is_mask_changed else self.result.review_status

    @property
    def has_user_mask(self) -> bool:
        """Whether the mask file exists, and a user has supplied, corrected or judged it."""
        return self.mask_sha256 is not None and self.review_status != "unchecked"


def get_case_id(scan_input: ScanInput, stored: StoredCase | None) -> str:
    """Return the ID of `stored` if `scan_input` is the same scan, and else a new ID.

    A study is the same if it has only gained or lost files, or if its files are sorted in another order.
    """
    if stored is not None and stored.result.input.part == scan_input.part:
        previous = stored.result.input
        has_shared_files = not set(previous.files).isdisjoint(scan_input.files)
        if previous.sha256 == scan_input.sha256 or (has_shared_files and is_input_intact(previous)):
            return stored.result.case_id
    return create_case_id(scan_input)


def is_input_intact(scan_input: ScanInput) -> bool:
    """Whether the files still exist with the recorded checksum."""
    paths = scan_input.paths
    return all(path.is_file() for path in paths) and compute_checksum(paths) == scan_input.sha256
