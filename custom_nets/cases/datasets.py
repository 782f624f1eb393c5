"""Labelled data sets in their common layouts: which mask belongs to each scan, and which patient."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath

from custom_nets.cases.case import DEFAULT_MODALITY, Case
from custom_nets.cases.directory_scan import LABEL_DIRECTORIES, LABEL_NAME
from custom_nets.cases.discovery import assign_unique_names, find_cases
from custom_nets.cases.from_results import create_case_from_result, select_training_results
from custom_nets.cases.label_maps import LabelMapOption, find_label_map, report_unused_channels
from custom_nets.cases.overrides_csv import has_path_suffix, normalise_name
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import get_stem, list_visible_children, read_json
from custom_nets.io.csv_tables import read_table
from custom_nets.io.masks import is_mask_file
from custom_nets.modality_registry import MODALITIES, CaseOverrides
from custom_nets.results.store import ResultStore

logger = logging.getLogger(__name__)
INDEX_NAME = "index.csv"
FRAME_SUFFIX = re.compile(r"(.+?)[_ -](?:z|slice|frame|f|t|phase)[_-]?\d+", re.IGNORECASE)
NUMBERED_FRAME = re.compile(r"(.*\d)[_ -]\d+")
NUMBERED_CASE = re.compile(r"case_\d{5}")
FURTHER_CHANNEL = re.compile(r"(.+)_(?!0000)\d{4}")


def get_patient_id(case: Case) -> str:
    """Return the `patient` override, else the DICOM Patient ID, else the case's name without a frame or slice number.

    Merging two patients only unbalances a split, whereas dividing one would leak data across it.
    """
    if patient := case.overrides.patient or case.header_patient:
        return patient
    if numbered_case := NUMBERED_CASE.search(case.name):
        return numbered_case[0]
    match = FRAME_SUFFIX.fullmatch(case.name) or NUMBERED_FRAME.fullmatch(case.name)
    return match[1] if match else case.name


def assign_patient_id(case: Case) -> Case:
    return replace(case, overrides=replace(case.overrides, patient=get_patient_id(case)))


def find_labelled_cases(
    directories: Sequence[Path],
    overrides: CaseOverrides,
    overrides_csv: Path | None = None,
    unchecked: bool = False,
    label_map: LabelMapOption = None,
) -> list[Case]:
    """From an output directory, take only accepted and corrected masks, unless `unchecked`.

    `label_map` states the label values of one data set. Output directories are not affected.
    """
    labelled_cases, dataset_count = [], 0
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"The data directory {directory} does not exist.")
        if (store := ResultStore(directory)).list_case_names():
            cases = [create_case_from_result(stored, overrides) for stored in select_training_results(store, unchecked)]
        else:
            dataset_count += 1
            classes = MODALITIES[overrides.modality or DEFAULT_MODALITY].classes
            dataset_map = find_label_map(directory, classes, label_map)
            cases = drop_further_channels(list(find_dataset_cases(directory, overrides, overrides_csv)), directory)
            cases = [replace(case, label_map=dataset_map) for case in cases]
        unlabelled_count = sum(case.label is None for case in cases)
        if unlabelled_count == len(cases):
            raise InputError(
                f"{directory} holds {len(cases)} scans, but no mask for any. See docs/training.md for layouts."
            )
        if unlabelled_count:
            logger.info("Skipping %d of %d cases in %s: they have no mask.", unlabelled_count, len(cases), directory)
        labelled_cases += [assign_patient_id(case) for case in cases if case.label]
    if label_map is not None and dataset_count != 1:
        raise InputError(
            f"--label_map goes with one data set, but --dataset_dir has {dataset_count}. To combine conventions, name "
            "each data set's labels in its dataset.json."
        )
    return assign_unique_names(labelled_cases)


def find_dataset_cases(directory: Path, overrides: CaseOverrides, overrides_csv: Path | None) -> Iterator[Case]:
    cases = find_cases([directory], overrides, overrides_csv or get_existing_file(directory / "cases.csv"))
    index_rows, rows_by_stem = read_index(directory), defaultdict(list)
    for row in index_rows:
        rows_by_stem[normalise_name(get_index_stem(row))].append(row)
    used_files, get_mask_files = set(), cache(find_mask_files)
    for case in cases:
        row = find_index_row(case, rows_by_stem, directory)
        used_files.add(row.get("file"))
        try:
            row_overrides = CaseOverrides.parse({name: row.get(name) for name in ("patient", "pixel_mm", "view")})
        except InputError as error:
            raise InputError(f"{directory / INDEX_NAME}, file {row['file']}: {error}") from error
        labels = {
            path
            for label_directory, label_name in iterate_label_locations(case, directory)
            for path in get_mask_files(label_directory).get(normalise_name(label_name), [])
        } - set(case.files)
        if len(labels) > 1:
            raise InputError(
                f"The case {case.name} has several masks: {', '.join(map(str, sorted(labels)))}. Keep one."
            )
        name = case.name
        if case.files[0].parent.name.startswith("imagesT"):  # In this layout the last number counts cases, not frames.
            name = name.removesuffix("_0000")
            row_overrides = row_overrides.merge_over(CaseOverrides(patient=case.overrides.patient or name))
        label = labels.pop() if labels else None
        yield replace(case, name=name, overrides=row_overrides.merge_over(case.overrides), label=label)
    if unused_files := [row["file"] for row in index_rows if row["file"] not in used_files]:
        path = directory / INDEX_NAME
        logger.warning("%s: %d rows match no scan, such as '%s'.", path, len(unused_files), unused_files[0])


def get_existing_file(path: Path) -> Path | None:
    return path if path.is_file() else None


def read_index(directory: Path) -> list[dict[str, str]]:
    """Return the rows of `index.csv`, which have `file` and may have `patient`, `pixel_mm`, `view` and `split`."""
    return read_table(path, "file") if (path := directory / INDEX_NAME).is_file() else []


def find_index_row(case: Case, rows_by_stem: Mapping[str, list[dict[str, str]]], directory: Path) -> dict[str, str]:
    """A row names a scan's file or, for a DICOM series or a KiTS case, its directory. It is empty if there is none."""
    path = case.files[0]
    for name, parent in ((get_stem(path), path.parent), (case.name, path.parent.parent)):
        rows = rows_by_stem.get(normalise_name(name), [])
        if len(rows) > 1:  # Files of one name in several directories.
            rows = [row for row in rows if has_path_suffix(parent, PureWindowsPath(row["file"]).parent)]
        if any(row | {"file": ""} != rows[0] | {"file": ""} for row in rows):
            raise InputError(f"{directory / INDEX_NAME} has several different rows for {path}. Keep one.")
        if rows:
            return rows[0]
    return {}


def get_index_stem(row: dict[str, str]) -> str:
    """Return the stem of the row's `file`, which may contain either path separator."""
    return get_stem(Path(PureWindowsPath(row["file"]).name))


def find_mask_files(directory: Path) -> dict[str, list[Path]]:
    """Return the masks in `directory` by normalised case name, which is empty for a name such as `segmentation`."""
    masks: dict[str, list[Path]] = {}
    for path in list_visible_children(directory) if directory.is_dir() else []:
        label_match = LABEL_NAME.fullmatch(get_stem(path))
        if path.suffix.lower() == ".json":
            is_label = "shapes" in read_json(path)  # LabelMe.
        else:
            is_label = is_mask_file(path) and (bool(label_match) or directory.name.lower() in LABEL_DIRECTORIES)
        if is_label:
            case_name = (label_match[1] or "") if label_match else get_stem(path)
            masks.setdefault(normalise_name(case_name), []).append(path)
    return masks


def iterate_label_locations(case: Case, root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each directory that may hold the mask of `case`, with the case name that the mask would have there."""
    path = case.files[0]
    parent, name = (path.parent, get_stem(path)) if len(case.files) == 1 else (path.parent.parent, path.parent.name)
    yield parent, name
    if len(case.files) > 1 or name.lower() in ("image", "imaging") or name == parent.name:
        yield path.parent, ""
    for ancestor in [parent, *parent.parents][: len(parent.parts) - len(root.parts) + 1]:
        subdirectories = parent.relative_to(ancestor).parts[1:]
        for directory_name in ("labels", "masks", "Labels", "Masks", "labelsTr", "labelsTs"):
            if (ancestor / directory_name).is_dir():
                for label_name in {name, name.removesuffix("_0000")}:
                    yield (ancestor / directory_name).resolve().joinpath(*subdirectories), label_name


def drop_further_channels(cases: list[Case], directory: Path) -> list[Case]:
    """Remove and report nnU-Net's files `CASE_0001` and above, unless they have masks of their own."""
    stems = {(case.files[0].parent, get_stem(case.files[0])) for case in cases}
    channel_paths = {
        path
        for case in cases
        if case.label is None
        and (match := FURTHER_CHANNEL.fullmatch(get_stem(path := case.files[0])))
        and path.parent.name.startswith("imagesT")
        and (path.parent, f"{match[1]}_0000") in stems
    }
    if channel_paths:
        report_unused_channels(directory, sorted(channel_paths))
    return [case for case in cases if case.files[0] not in channel_paths]
