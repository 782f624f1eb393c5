"""Assigning each input case to a case directory. A scan keeps its directory whatever name the inputs now give it."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from custom_nets.cases.case import Case
from custom_nets.io.atomic_files import compute_checksum, get_stem
from custom_nets.results.case_result import RESULT_NAME, ScanInput
from custom_nets.results.store import ResultStore
from custom_nets.results.stored_case import is_input_intact


def assign_case_directories(
    cases: Sequence[Case], store: ResultStore, stored_inputs: Mapping[str, ScanInput], reserved_names: Collection[str]
) -> list[Case]:
    """Return `cases`, each named after its directory in `store`.

    Args:
        cases: The input cases, with unique names.
        store: The output directory. The directory of a renamed scan is renamed too.
        stored_inputs: The input of each stored result, by directory name.
        reserved_names: The names of the cohort's files, which no case may take.
    """
    names = match_by_paths(cases, stored_inputs)
    names |= match_grown_studies(cases, names, stored_inputs)
    for index, name in match_moved_scans(cases, names.keys(), store, stored_inputs).items():
        names = {other_index: other_name for other_index, other_name in names.items() if other_name != name}
        names[index] = name
        old_path, new_name = stored_inputs[name].paths[0], cases[index].name
        is_named_after_scan = name in (get_stem(old_path), old_path.parent.name)
        if is_named_after_scan and new_name not in reserved_names and not (store.directory / new_name).exists():
            store.rename_case(name, new_name)
            names[index] = new_name
    claimed = {name.casefold() for name in (*names.values(), *reserved_names)}
    existing = {name.casefold() for name in (*stored_inputs, *(case.name for case in cases))}
    for index, case in enumerate(cases):
        if index not in names:
            is_available = case.name.casefold() not in claimed
            names[index] = case.name if is_available else create_unused_name(case.name, claimed | existing)
            claimed.add(names[index].casefold())
    return [replace(case, name=names[index]) for index, case in enumerate(cases)]


def match_by_paths(cases: Sequence[Case], stored_inputs: Mapping[str, ScanInput]) -> dict[int, str]:
    """Return the directory name by index in `cases`, for the cases whose files a stored result records."""
    names_by_files = defaultdict(list)
    for name, scan_input in stored_inputs.items():
        names_by_files[frozenset(scan_input.files), scan_input.part].append(name)
    return {
        index: case.name if case.name in names else names[0]
        for index, case in enumerate(cases)
        if (names := names_by_files.get((frozenset(case.resolved_files), case.part)))
    }


def match_grown_studies(
    cases: Sequence[Case], matches: Mapping[int, str], stored_inputs: Mapping[str, ScanInput]
) -> dict[int, str]:
    """Match each other case to the one stored result whose files it all contains.

    A study that gains a file, such as a post-void image, may be named after its directory from then on.
    """
    claimed_names, names_by_first_file = set(matches.values()), defaultdict(list)
    for name in stored_inputs.keys() - claimed_names:
        names_by_first_file[stored_inputs[name].files[0], stored_inputs[name].part].append(name)
    new_matches = {}
    for index, case in enumerate(cases):
        if index not in matches and case.name not in stored_inputs:
            files = set(case.resolved_files)
            names = [name for file in files for name in names_by_first_file.get((file, case.part), ())]
            if len(names) == 1 and files.issuperset(stored_inputs[names[0]].files):
                new_matches[index] = names[0]
    return new_matches


def match_moved_scans(
    cases: Sequence[Case], matched_indices: Collection[int], store: ResultStore, stored_inputs: Mapping[str, ScanInput]
) -> dict[int, str]:
    """Match the other cases, by checksum, to stored results whose scan is no longer at the recorded path.

    A copy of a scan that is still in place is a case of its own.
    """
    indices = [index for index in range(len(cases)) if index not in matched_indices]
    orphans_by_checksum = defaultdict(list)
    for name, scan_input in stored_inputs.items() if indices else ():
        if may_have_moved(scan_input, (store.directory / name / RESULT_NAME).stat().st_mtime_ns):
            orphans_by_checksum[scan_input.sha256, scan_input.part].append(name)
    matches = {}
    for index in indices if orphans_by_checksum else ():
        try:
            names = orphans_by_checksum.get((compute_checksum(cases[index].files), cases[index].part), [])
        except OSError:  # Processing the case reports it.
            continue
        for name in sorted(names, key=lambda name: name != cases[index].name):
            if not is_input_intact(stored_inputs[name]):
                matches[index] = name
                names.remove(name)
                break
    return matches


def may_have_moved(scan_input: ScanInput, result_mtime_ns: int) -> bool:
    """Whether the first file is missing, or was replaced after the result was written. It reads no file."""
    try:
        return scan_input.paths[0].stat().st_ctime_ns > result_mtime_ns
    except OSError:
        return True


def create_unused_name(name: str, used_names: Collection[str]) -> str:
    """`used_names` are case-folded."""
    candidates = (f"{name}_{number}" for number in itertools.count(2))
    return next(candidate for candidate in candidates if candidate.casefold() not in used_names)
