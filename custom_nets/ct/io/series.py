"""Grouping CT files into scans."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from custom_nets.ct.io.frame_header import FrameHeader, list_frame_headers
from custom_nets.errors import InputError
from custom_nets.io.dicom import get_tag_number, read_dicom, wrap_dicom_errors
from custom_nets.io.dicom_header_summary import DicomFile, group_files, summarise_header
from custom_nets.io.directory_walk import SkippedFiles

MIN_PASS_SLICES = 3
MAX_PASSES = 8
MAX_SINGLE_SLICE_STEP_MM = 12.0
MAX_BLOCK_OVERLAP = 0.25  # Of the shorter block. With more, they are two passes over one region.
SAME_LEVEL_MM = 0.02
Files = list[DicomFile]


def add_slice_geometry(file: DicomFile, header: Dataset) -> DicomFile:
    frame_headers = list_frame_headers(header)
    if len(frame_headers[0].per_frame) == 0:
        return add_plane(file, frame_headers[0])
    first_instance = get_tag_number(header, "ConcatenationFrameOffsetNumber") or 0
    frames = tuple(
        replace(
            add_plane(file, frame_header),
            frames=1,
            frame_index=index,
            instance=first_instance + index,
            acquisition=frame_header.get_acquisition_index(),
        )
        for index, frame_header in enumerate(frame_headers)
    )
    file = replace(file, frame_summaries=frames, concatenation_uid=str(header.get("ConcatenationUID") or ""))
    return replace(file, pass_count=len(split_frame_passes([file], SkippedFiles())))


def add_plane(file: DicomFile, header: FrameHeader) -> DicomFile:
    position, cosines = header.get_plane()
    if (len(position), len(cosines)) != (3, 6):
        return file
    level_mm = float(position @ np.cross(cosines[:3], cosines[3:]))
    return replace(file, position=tuple(position.round(2)), cosines=tuple(cosines.round(1)), level_mm=level_mm)


def group_ct_studies(directories: Sequence[Files], skipped: SkippedFiles) -> list[Files]:
    """A damaged file may be a slice of any series in its directory, so it is added to each, which then fails."""
    studies = []
    for files in directories:
        damaged = [file for file in files if file.modality == "damaged"]
        scans = group_ct_scans([file for file in files if file.modality == "ct"], skipped)
        studies += [scan + damaged if len(scan) > 1 else scan for scan in scans]
    return studies


def group_ct_scans(files: Files, skipped: SkippedFiles) -> list[Files]:
    multi_frame_files = [file for file in files if file.frames > 1 or file.concatenation_uid]
    classic_files = [file for file in files if file.frames == 1 and not file.concatenation_uid]
    classic_files = [file.frame_summaries[0] if file.frame_summaries else file for file in classic_files]
    stacks = [
        stack
        for series in group_files(classic_files, lambda file: (file.patient, file.study_uid, file.series_uid))
        for stack in split_orientations(series, skipped)
    ]
    single_slices = [stack[0] for stack in stacks if len(stack) == 1]
    stacks = [stack for stack in stacks if len(stack) > 1] + join_single_slices(single_slices)
    scans = [scan for stack in stacks for scan in split_passes(stack, skipped)]
    for image in group_files(multi_frame_files, lambda file: (file.patient, file.concatenation_uid or file.path)):
        pass_count = len(split_frame_passes(image, skipped))
        scans.append([replace(file, pass_count=pass_count) for file in image])
    return [sorted(scan, key=lambda file: file.path) for scan in scans]


def split_orientations(series: Files, skipped: SkippedFiles) -> list[Files]:
    stacks, scans = group_files(series, lambda file: file.cosines), []
    for stack in stacks:
        if len(stack) < MIN_PASS_SLICES <= max(map(len, stacks)) and stack[0].cosines:
            skipped.add([file.path for file in stack], "a planning image, in another plane than its series")
        else:
            scans.append(stack)
    return scans


def split_frame_passes(image: Files, skipped: SkippedFiles) -> list[Files]:
    """Return the frames of each pass of one Enhanced CT image, which may be a concatenation of several files."""
    frames = sorted((frame for file in image for frame in file.frame_summaries), key=lambda frame: frame.instance)
    return [scan for stack in split_orientations(frames, skipped) for scan in split_passes(stack, skipped)]


def select_pass_frames(paths: Sequence[Path], pass_number: int | None) -> set[tuple[Path, int]]:
    """Return the file and frame index of each slice in one pass of an Enhanced CT image."""
    image = []
    for path in paths:
        header = read_dicom(path, pixels=False)
        with wrap_dicom_errors(path):
            image.append(add_slice_geometry(summarise_header(path, header), header))
            part_count = int(get_tag_number(header, "InConcatenationTotalNumber") or 1)
        if len(paths) < part_count:
            raise InputError(
                f"{path} is one of {part_count} files of a concatenation, and {part_count - len(paths)} are missing. "
                "Pass the directory with all of them."
            )
    passes = split_frame_passes(image, SkippedFiles())
    if not (pass_number or 1) <= len(passes) or (pass_number is None and len(passes) > 1):
        raise InputError(f"{paths[0]} contains {len(passes)} passes. Select one with --pass-number, counting from 1.")
    return {(frame.path, frame.frame_index) for frame in passes[(pass_number or 1) - 1]}


def join_single_slices(files: Files) -> list[Files]:
    """Some anonymisers give each slice separate UIDs. The geometry still shows the stack."""
    scans = []
    for stack in group_files(files, lambda file: (file.patient, file.series_number, file.size, file.cosines)):
        steps_mm = np.diff(np.unique([file.level_mm for file in stack]))
        is_stack = len(steps_mm) + 1 >= MIN_PASS_SLICES and np.median(steps_mm) <= MAX_SINGLE_SLICE_STEP_MM
        scans += [stack] if is_stack and is_collinear(stack) else [[file] for file in stack]
    return scans


def is_collinear(stack: Files) -> bool:
    points = np.array([file.position for file in stack])
    return bool(np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[1] < 0.5 * len(stack) ** 0.5)


def split_passes(stack: Files, skipped: SkippedFiles) -> list[Files]:
    """Blocks that follow each other along the patient are one scan. Those that cover the same region are not."""
    if len({file.position for file in stack}) == 1:
        return [[file] for file in stack]
    scans: list[Files] = []
    acquisitions = sorted(
        group_files(stack, lambda file: file.acquisition), key=lambda group: group[0].acquisition or 0
    )
    for block in (sweep for group in acquisitions for sweep in split_sweeps(group)):
        if len(block) > 1 and len({file.position for file in block}) == 1:
            skipped.add([file.path for file in block], "one level imaged several times, as in bolus tracking")
            continue
        overlapping = find_overlapping_slices(block, scans[-1]) if scans else block
        if scans and len(overlapping) <= max(MAX_BLOCK_OVERLAP * min(len(block), len(scans[-1])), len(block) > 1):
            skipped.add([file.path for file in overlapping], "a slice where two blocks of one scan overlap")
            scans[-1] += [file for file in block if file not in overlapping]
        else:
            scans.append(block)
    return scans


def split_sweeps(files: Files) -> list[Files]:
    """Where the table reverses, in the order of the instance numbers, a new pass starts."""
    ordered = sorted(files, key=lambda file: file.instance)
    steps_mm = np.diff([file.level_mm for file in ordered])
    moving = steps_mm[np.abs(steps_mm) > SAME_LEVEL_MM]
    direction = np.sign(np.median(moving)) if len(moving) else 0
    backwards = np.flatnonzero(steps_mm * direction < -SAME_LEVEL_MM) + 1
    sweeps = [ordered[start:end] for start, end in pairwise([0, *backwards, len(ordered)])]
    is_regular = len(sweeps) <= MAX_PASSES and min(map(len, sweeps)) > MIN_PASS_SLICES
    return sweeps if is_regular and ordered[0].instance != ordered[-1].instance else [files]


def find_overlapping_slices(block: Files, scan: Files) -> Files:
    """Return the block's slices in the scan's range. A few slices may also fill a gap in it."""
    levels_mm = np.array([file.level_mm for file in scan])
    if len(block) < MIN_PASS_SLICES:
        return [file for file in block if np.abs(levels_mm - file.level_mm).min() < SAME_LEVEL_MM]
    low, high = levels_mm.min() - SAME_LEVEL_MM, levels_mm.max() + SAME_LEVEL_MM
    return [file for file in block if low < file.level_mm < high]
