"""Splitting patients into training, validation and test subsets. A split depends on neither method nor seed."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from custom_nets.cases.overrides_csv import normalise_name
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, wrap_read_errors
from custom_nets.io.csv_tables import read_table

TEST_FRACTION = 0.2
SUBSET_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


def parse_split(rows: Iterable[tuple[str, str]], path: Path) -> dict[str, str]:
    """Return the subset by patient, from the (patient, subset name) pairs of the file `path`."""
    split: dict[str, str] = {}
    for patient, name in rows:
        if name.lower() not in SUBSET_NAMES:
            raise InputError(f"{path} puts the patient {patient} in '{name}'. Use train, validation or test.")
        if split.setdefault(patient, SUBSET_NAMES[name.lower()]) != SUBSET_NAMES[name.lower()]:
            raise InputError(f"{path} puts the patient {patient} in both {split[patient]} and {name}.")
    if not split:
        raise InputError(f"{path} lists no patient.")
    return split


def read_split(path: Path, fold: int | None = None) -> dict[str, str]:
    """Read a CSV file with the columns patient and split, or JSON with a list of patients for each subset.

    nnU-Net's `splits_final.json` is a list of such objects, from which `fold` selects.
    """
    content = read_json(path) if path.suffix.lower() == ".json" else None
    if isinstance(content, list):
        if fold is None or fold not in range(len(content)):
            raise InputError(f"{path} holds {len(content)} folds. Choose one with --fold, counting from 0.")
        content = content[fold]
    elif fold is not None:
        raise InputError(f"{path} holds no folds. Pass --split or --fold, not both.")
    if content is None:
        return parse_split(((row["patient"], row.get("split", "")) for row in read_table(path, "patient")), path)
    with wrap_read_errors(path, "lists of patients under train, validation and test"):
        return parse_split(((str(patient), name) for name, patients in content.items() for patient in patients), path)


def sort_by_hash(patients: Iterable[str]) -> list[str]:
    return sorted(set(patients), key=lambda patient: hashlib.sha256(patient.encode()).digest())


def get_subset(patient: str, split: Mapping[str, str]) -> str | None:
    """Look up `patient`. Without an exact match, ignore letter case, Unicode normal form and leading zeros."""
    if patient in split:
        return split[patient]
    key = normalise_name(patient).lstrip("0")
    subsets = {subset for name, subset in split.items() if normalise_name(name).lstrip("0") == key}
    return subsets.pop() if len(subsets) == 1 else None


def split_patients(
    patients: Iterable[str],
    explicit_split: Mapping[str, str] | None = None,
    fold: int | None = None,
    fold_count: int = 5,
    validation_fraction: float = 0.2,
    previous_roles: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Return the subset of each patient.

    Args:
        patients: Their IDs, which may repeat.
        explicit_split: The user's split. If it holds out one subset only, that is the test subset, and validation
            patients come from its training subset, so that early stopping never sees a scored patient.
        fold: Selects the test patients, counting from 0.
        fold_count: The number of folds.
        validation_fraction: Of all patients. With 0, there are no validation patients.
        previous_roles: Without `explicit_split` and `fold`, these patients keep their subset, and the others
            fill the test and validation subsets up to their fractions.
    """
    order = sort_by_hash(patients)
    if explicit_split:
        given = {patient: subset for patient in order if (subset := get_subset(patient, explicit_split))}
        if missing := [patient for patient in order if patient not in given]:
            raise InputError(f"The split lacks {len(missing)} of the data's patients, such as {min(missing)}.")
        if {"validation", "test"} <= set(given.values()):
            return validate_split(given)
        split = {patient: "test" for patient in order if given[patient] != "train"}
    elif fold is not None:
        if not 0 <= fold < fold_count or not 2 <= fold_count <= len(order):
            raise InputError(f"There is no fold {fold} of {fold_count} for {len(order)} patients. Folds count from 0.")
        split = dict.fromkeys(order[fold::fold_count], "test")
    else:
        split = {patient: role for patient in order if (role := (previous_roles or {}).get(patient))}
        fill_subset(split, order, "test", TEST_FRACTION)
    if validation_fraction:
        fill_subset(split, order, "validation", validation_fraction)
        training_patients = [patient for patient in order if split.get(patient) == "train"]
        if "validation" not in split.values() and len(training_patients) > 1:
            # Without validation, worse weights would replace the initial ones. This patient favours the initial ones.
            split[training_patients[0]] = "validation"
    else:
        split = {patient: subset for patient, subset in split.items() if subset != "validation"}
    return validate_split({patient: split.get(patient, "train") for patient in order})


def fill_subset(split: dict[str, str], order: list[str], subset: str, fraction: float) -> None:
    """Add unassigned patients to `subset` in `split`, until it has `fraction` of `order`, or at least one."""
    missing_count = max(1, round(fraction * len(order))) - list(split.values()).count(subset)
    unassigned = [patient for patient in order if patient not in split]
    split.update(dict.fromkeys(unassigned[: max(missing_count, 0)], subset))


def validate_split(split: dict[str, str]) -> dict[str, str]:
    if "train" not in split.values():
        raise InputError(
            f"None of the {len(split)} patients is left to train on. Give at least three, or name each case's "
            "patient in --cases if several were taken for one."
        )
    return split
