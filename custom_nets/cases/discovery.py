"""Finding the cases in the input paths."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from custom_nets.cases.case import Case
from custom_nets.cases.directory_scan import read_dicom_summary, scan_directory
from custom_nets.cases.overrides_csv import match_overrides_to_cases
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import get_stem
from custom_nets.io.dicom import is_dicom
from custom_nets.io.dicom_header_summary import DicomFile
from custom_nets.io.directory_walk import SkippedFiles
from custom_nets.io.raster_images import is_raster_image
from custom_nets.io.volumes import is_volume
from custom_nets.modality_registry import CaseOverrides

logger = logging.getLogger(__name__)
FORMATS = "DICOM, NIfTI, NRRD, MHA, PNG or JPEG"
NAMED_BY_DIRECTORY = {"imaging", "image"}


def create_file_case(path: Path) -> Case:
    name = path.resolve().parent.name if get_stem(path).lower() in NAMED_BY_DIRECTORY else get_stem(path)
    if is_raster_image(path) or is_volume(path):
        return Case(name=name, files=(path,))
    if not is_dicom(path):
        raise InputError(f"{path} is not a {FORMATS} file.")
    return create_dicom_case(name, [read_dicom_summary(path)])


def create_dicom_case(name: str, study: list[DicomFile]) -> Case:
    files = tuple(file.path for file in study)
    first = study[0]
    return Case(
        name=name,
        files=files,
        header_modality=first.modality,
        header_patient=first.patient,
        pass_count=first.pass_count,
    )


def split_case_passes(case: Case, pass_number: float | None) -> list[Case]:
    """Return a case for each scan in the files of `case`, or only for `pass_number`."""
    if case.pass_count <= 1:
        return [case]
    return [
        replace(
            case,
            name=f"{case.name}_pass{number:g}",
            part=f"pass{number:g}",
            overrides=CaseOverrides(pass_number=float(number)),
        )
        for number in ([pass_number] if pass_number else range(1, case.pass_count + 1))
    ]


def find_directory_cases(root: Path, skip: Path | None, skipped: SkippedFiles) -> list[Case]:
    """A study of several files is named after the directory of its first file."""
    images, studies = scan_directory(root, skip, skipped)
    cases = [create_file_case(path) for path in images]
    cases += [create_dicom_case(get_stem(study[0].path), study) for study in studies if len(study) == 1]
    studies_by_directory: dict[Path, list[list[DicomFile]]] = {}
    for study in studies:
        if len(study) > 1:
            studies_by_directory.setdefault(study[0].path.parent, []).append(study)
    for directory, series in studies_by_directory.items():
        numbers = [study[0].series_number for study in series]
        for index, study in enumerate(series, start=1):
            suffix = study[0].series_number if len(set(numbers)) == len(numbers) else index
            cases.append(
                create_dicom_case(directory.resolve().name + (f"_series{suffix}" if len(series) > 1 else ""), study)
            )
    return sorted(cases, key=lambda case: case.files[0].parent.parts)


def assign_unique_names(cases: list[Case]) -> list[Case]:
    """Prefix names that collide, in any letter case, with their parent directories' names until they differ."""
    base_names = [case.name for case in cases]
    names = list(base_names)
    for depth in range(1, 6):
        counts = Counter(name.casefold() for name in names)
        for index, case in enumerate(cases):
            if counts[names[index].casefold()] > 1:
                directories = list(case.files[0].resolve().parent.parts[1:])
                directories = directories[:-1] if directories[-1:] == [base_names[index]] else directories
                names[index] = "_".join([*directories[-depth:], base_names[index]])
    names = [os.fsencode(name).decode("utf-8", "replace") for name in names]
    cases_by_name: dict[str, Case] = {}
    for name, case in zip(names, cases, strict=True):
        if (other := cases_by_name.setdefault(name.casefold(), case)) is not case:
            raise InputError(f"{other.files[0]} and {case.files[0]} would both be the case '{case.name}'. Rename one.")
        if not name.strip("."):
            raise InputError(f"{case.files[0]} has no name that a directory could take. Rename it.")
    return [replace(case, name=name) for name, case in zip(names, cases, strict=True)]


def find_cases(
    inputs: Sequence[Path],
    overrides: CaseOverrides,
    overrides_csv: Path | None = None,
    skip: Path | None = None,
    on_warning: Callable[[str], None] = logger.warning,
) -> list[Case]:
    """Return the cases in `inputs`, with unique names.

    Args:
        inputs: Files, DICOM directories and directories of cases.
        overrides: They apply to every case.
        overrides_csv: A `--cases` file, whose rows take precedence over `overrides`.
        skip: A directory to exclude, such as the output directory.
        on_warning: Receives a message for each file, row and column that is not used.
    """
    cases: list[Case] = []
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        skipped = SkippedFiles()
        input_cases = (
            find_directory_cases(path, skip and skip.resolve(), skipped) if path.is_dir() else [create_file_case(path)]
        )
        for warning in skipped.format_warnings():
            on_warning(warning)
        if not input_cases:
            raise InputError(f"{path} holds no CT or NM scan in {FORMATS}.")
        cases += input_cases
    distinct_cases = {case.resolved_files: case for case in cases}.values()
    cases = assign_unique_names(
        [pass_case for case in distinct_cases for pass_case in split_case_passes(case, overrides.pass_number)]
    )
    overrides_by_case = (
        match_overrides_to_cases(overrides_csv, {case.name: case.files for case in cases}, on_warning)
        if overrides_csv
        else {}
    )
    return [
        replace(
            case, overrides=case.overrides.merge_over(overrides_by_case.get(case.name, overrides).merge_over(overrides))
        )
        for case in cases
    ]
