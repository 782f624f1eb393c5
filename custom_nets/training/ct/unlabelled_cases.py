"""Finding the scans of `--unlabelled_dir`."""

import logging
from dataclasses import replace
from pathlib import Path

from custom_nets.cases.case import Case
from custom_nets.cases.datasets import INDEX_NAME, assign_patient_id, find_dataset_cases, get_index_stem, read_index
from custom_nets.cases.overrides_csv import normalise_name
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import get_stem
from custom_nets.modality_registry import CaseOverrides
from custom_nets.training.ct.pseudo_labels import SCAN_CLASSES

logger = logging.getLogger(__name__)


def find_unlabelled_cases(directory: Path, held_out_patients: set[str]) -> list[tuple[Case, str | None]]:
    """Return each case that is not held out, with its `class` from `index.csv`."""
    if not directory.is_dir():
        raise InputError(f"--unlabelled_dir {directory} is not a directory.")
    classes = {
        normalise_name(get_index_stem(row)): parse_scan_class(row.get("class", ""), directory)
        for row in read_index(directory)
    }
    cases = list(map(assign_patient_id, find_dataset_cases(directory, CaseOverrides.parse({"modality": "ct"}), None)))
    selected = [replace(case, label=None) for case in cases if case.patient not in held_out_patients]
    logger.info("Using %d of the %d scans in %s without masks.", len(selected), len(cases), directory)
    return [
        (case, classes.get(normalise_name(get_stem(case.files[0]))) or classes.get(normalise_name(case.name)))
        for case in selected
    ]


def parse_scan_class(text: str, directory: Path) -> str | None:
    name = text.strip().lower().replace("tumor", "tumour").replace(" ", "_")
    if name and name not in SCAN_CLASSES:
        raise InputError(f"{directory / INDEX_NAME} has the class {text!r}. Use {', '.join(SCAN_CLASSES)}, or none.")
    return name or None
