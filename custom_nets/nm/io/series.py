"""Grouping NM files into studies. The reader selects the views to measure."""

from collections.abc import Sequence
from dataclasses import replace

from pydicom.dataset import Dataset

from custom_nets.io.dicom_header_summary import DicomFile, group_files
from custom_nets.io.directory_walk import SkippedFiles
from custom_nets.nm.io.acquisition_metadata import read_acquisition_metadata
from custom_nets.nm.io.frames import UNSUPPORTED_KINDS, get_study_kind

Files = list[DicomFile]
SEPARATE_INPUT_HINT = "To measure it, pass it separately"


def add_study_kind(file: DicomFile, header: Dataset) -> DicomFile:
    return replace(file, kind=get_study_kind(header), tracer=read_acquisition_metadata(header).tracer)


def group_nm_studies(directories: Sequence[Files], skipped: SkippedFiles) -> list[Files]:
    files = [file for directory in directories for file in directory if file.modality == "nm"]
    return [study for visit in group_visits(files) for study in split_visit(visit, skipped)]


def group_visits(files: Files) -> list[Files]:
    """Group by DICOM study, across per-series directories. A series in two directories is a duplicate export."""
    groups = []
    for visit in group_files(files, lambda file: (file.patient, file.study_uid, file.path.parent.parent)):
        directories = group_files(visit, lambda file: file.path.parent)
        series = [uid for directory in directories for uid in {file.series_uid for file in directory}]
        groups += [visit] if visit[0].study_uid and len(set(series)) == len(series) else directories
    return groups


def split_visit(visit: Files, skipped: SkippedFiles) -> list[Files]:
    planar = [file for file in visit if file.kind not in UNSUPPORTED_KINDS]
    if not planar:
        return [[file] for file in visit]  # The reader rejects each with its image type.
    for file in visit:
        if file.kind in UNSUPPORTED_KINDS:
            skipped.add([file.path], UNSUPPORTED_KINDS[file.kind])
    dynamic, static = (
        select_original_files([file for file in planar if file.kind == kind], skipped) for kind in ("DYNAMIC", "STATIC")
    )
    if dynamic:
        post_void_files = [file for file in static if file.tracer != "dmsa" or dynamic[0].tracer == "dmsa"]
        static = [file for file in static if file not in post_void_files]
    several_tracers = len({file.tracer for file in dynamic} - {None}) > 1
    studies = group_files(dynamic, lambda file: (file.size, several_tracers and file.tracer))
    if dynamic:  # The reader selects the post-void image.
        max(studies, key=lambda study: sum(file.frames for file in study)).extend(post_void_files)
    return studies + ([static] if static else [])


def select_original_files(files: Files, skipped: SkippedFiles) -> Files:
    """Skip derived images if original images are present."""
    if all(file.derived for file in files):
        return files
    skipped.add(
        [file.path for file in files if file.derived], f"a derived image beside its original. {SEPARATE_INPUT_HINT}"
    )
    return [file for file in files if not file.derived]
