"""Stored results as labelled cases."""

import logging
from collections import Counter
from dataclasses import replace

from custom_nets.cases.case import Case
from custom_nets.cases.discovery import create_file_case
from custom_nets.errors import InputError
from custom_nets.modality_registry import CaseOverrides
from custom_nets.results.store import ResultStore
from custom_nets.results.stored_case import StoredCase, is_input_intact

logger = logging.getLogger(__name__)


def create_case_from_result(stored: StoredCase, default_overrides: CaseOverrides | None = None) -> Case:
    """Return the result's scan with its stored overrides, labelled by the current mask file."""
    scan_input = stored.result.input
    if not is_input_intact(scan_input):
        raise InputError(f"The scan behind {stored.directory} has moved or changed. It was {scan_input.files[0]}.")
    return replace(
        create_file_case(scan_input.paths[0]),
        name=stored.directory.name,
        files=scan_input.paths,
        part=scan_input.part,
        overrides=CaseOverrides.parse(stored.result.settings.overrides).merge_over(
            default_overrides or CaseOverrides()
        ),
        label=stored.mask_path,
    )


def select_training_results(store: ResultStore, include_unchecked: bool) -> list[StoredCase]:
    """Return the accepted and corrected results. Rejected ones are never included."""
    stored_cases = [store.read_case(name) for name in store.list_case_names()]
    counts = Counter[str](stored.review_status for stored in stored_cases)
    excluded_statuses = ("rejected",) if include_unchecked else ("rejected", "unchecked")
    selected = [stored for stored in stored_cases if stored.review_status not in excluded_statuses]
    excluded = f"{0 if include_unchecked else counts['unchecked']} unchecked and {counts['rejected']} rejected"
    if not selected:
        raise InputError(
            f"{store.directory} holds no accepted or corrected mask, but {excluded}. "
            "Check them with `kidneyseg review`, or pass --unchecked true."
        )
    included = f", {counts['unchecked']} of them unchecked" if include_unchecked else ""
    logger.info("Using %d masks of %s%s. Left out: %s.", len(selected), store.directory, included, excluded)
    return selected
