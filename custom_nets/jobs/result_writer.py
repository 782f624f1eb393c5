"""Measuring a case and writing all of its files from one `CaseResult`."""

import shutil
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from custom_nets import __version__
from custom_nets.analysis.result_types import Flag
from custom_nets.cases.identifiers import read_identifiers
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.io.atomic_publish import compute_checksums, create_staging_directory
from custom_nets.io.dicom import read_dicom
from custom_nets.io.dicom_writer import write_dicom
from custom_nets.jobs.case_flags import CASE_FLAGS
from custom_nets.jobs.job_options import PROBABILITIES_EXPORT, Job
from custom_nets.jobs.stored_masks import PROBABILITIES_PREFIX
from custom_nets.modality_interface import CaseOutput, Scan, Segmentation
from custom_nets.modality_registry import get_modality
from custom_nets.results.case_result import CaseResult, MaskRecord, Review
from custom_nets.results.planning import CaseRequest
from custom_nets.results.stored_case import StoredCase

MAX_SERIES_DESCRIPTION_LENGTH = 64


def write_case(
    job: Job,
    request: CaseRequest,
    scan: Scan,
    segmentation: Segmentation,
    review: Review,
    stored: StoredCase | None,
    *,
    keep_mask_file: bool,
) -> tuple[CaseResult, list[Path]]:
    """Measure `segmentation`, and replace the case directory's files atomically. Requires the case's lock.

    Args:
        job: Provides the store, and the model in case probabilities are needed.
        request: The provenance and settings to record.
        scan: The case's scan.
        segmentation: The mask to measure.
        review: The review to record.
        stored: What the case directory holds at present.
        keep_mask_file: Whether the mask file already equals `segmentation.mask`. If not, the caller has backed it up.

    Returns:
        The result, and the backups of files that kidneyseg had not written.
    """
    modality, directory = get_modality(scan), job.store.directory / request.name
    analysis, mask_name = modality.analyses[request.settings.analysis], modality.masks.get_mask_name(scan)
    previous = stored if stored and stored.result.case_id == request.case_id else None
    measurements = analysis.measure_scan(scan, segmentation, previous.result.measurements if previous else None)
    unused_masks = request.list_unused_masks(request.settings.mask_sha256)
    flags = (*measurements.flags, *([CASE_FLAGS.create_flag("mask_resampled")] if segmentation.is_resampled else []))
    measurements = replace(measurements, flags=add_case_flags(flags, review, unused_masks, mask_name))
    export_source = None if request.overwrite else previous  # An export that was requested once stays up to date.
    exports = {*request.settings.exports, *(export_source.result.settings.exports if export_source else ())}
    with create_staging_directory(directory) as staging_directory:
        if not keep_mask_file:
            modality.masks.write_mask(staging_directory / mask_name, segmentation.mask, scan)
        mask_sha256 = compute_checksum([(directory if keep_mask_file else staging_directory) / mask_name])
        result = CaseResult(
            release=__version__,
            algorithm_versions=dict(request.algorithm_versions),
            case=request.name,
            case_id=request.case_id,
            modality=modality.name,
            measurements=analysis.build_record(scan, measurements),
            flags=measurements.flags,
            input=request.input,
            weights=request.weights,
            settings=structs.replace(request.settings, exports=tuple(sorted(exports))),
            review=review,
            mask=MaskRecord(
                file=mask_name,
                sha256=mask_sha256,
                edited=segmentation.edited,
                resampled=segmentation.is_resampled,
                others=unused_masks,
            ),
            identifiers=read_identifiers(request.input.paths[0]) if request.identifiers else None,
        )
        output = CaseOutput(staging_directory, scan, segmentation.mask, measurements, result)
        analysis.write_report_files(output)
        record = dict(result.measurements)
        for name, exporter in analysis.get_exporters(request.input.paths[0], is_dicom=True).items():
            record |= (exporter(output) or {}) if name in exports else {}
        if PROBABILITIES_EXPORT in exports:
            write_probabilities(staging_directory, job, scan, segmentation, export_source)
        if result.is_rejected:
            mark_dicom_files_rejected(staging_directory)
        files = {name: checksum for name, checksum in compute_checksums(staging_directory).items() if name != mask_name}
        result = structs.replace(result, measurements=record, files=files)
        return result, job.store.publish_case(staging_directory, result, stored)


def add_case_flags(
    flags: tuple[Flag, ...], review: Review, unused_masks: tuple[str, ...], mask_name: str
) -> tuple[Flag, ...]:
    if review.verdict == "rejected":
        flags = CASE_FLAGS.create_flag("rejected"), *flags
    if unused_masks:
        flags = *flags, CASE_FLAGS.create_flag("other_mask", files=", ".join(unused_masks), mask_file=mask_name)
    return tuple(flags)


def write_probabilities(
    directory: Path, job: Job, scan: Scan, segmentation: Segmentation, previous: StoredCase | None
) -> None:
    """They are the network's, so those of `previous` still apply to an edited mask."""
    if previous and segmentation.probabilities is None:
        for name in previous.result.files:
            if name.startswith(PROBABILITIES_PREFIX) and (previous.directory / name).is_file():
                shutil.copy(previous.directory / name, directory)
                return
    modality = get_modality(scan)
    compute_probabilities = segmentation.probabilities or job.get_model(modality).segment_scan(scan).probabilities
    if compute_probabilities is None:
        raise InputError("This bundle's postprocessing gives no probabilities.")
    modality.masks.write_probabilities(directory, compute_probabilities(), scan)


def mark_dicom_files_rejected(directory: Path) -> None:
    """Mark the Series Description, which a PACS lists before a file is opened."""
    for path in sorted(directory.glob("*.dcm")):
        dataset = read_dicom(path)
        dataset.SeriesDescription = f"REJECTED: {dataset.SeriesDescription}"[:MAX_SERIES_DESCRIPTION_LENGTH]
        write_dicom(path, dataset)
