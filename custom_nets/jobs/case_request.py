"""From a case and a job to the `CaseRequest` that `plan_case` takes."""

from dataclasses import replace

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.jobs.job_options import PROBABILITIES_EXPORT, Job
from custom_nets.jobs.stored_masks import find_other_masks
from custom_nets.modality_registry import CaseOverrides
from custom_nets.results.case_result import OverrideValues, ScanInput, Settings, Weights
from custom_nets.results.planning import CaseRequest

EXPORT_REQUIREMENTS = {
    "dicom": "--dicom needs DICOM input: a CT series for `segment`, or an NM study for `renogram`.",
    "mesh": "--mesh needs a CT volume.",
    "seg_nrrd": "--seg-nrrd needs a CT volume.",
}


def merge_overrides(
    case: Case, stored_overrides: OverrideValues, reviewer_overrides: OverrideValues
) -> tuple[Case, list[str]]:
    """Return `case` with its effective overrides, and a note on those that the command did not specify.

    In ascending precedence, they are `stored_overrides`, `case.overrides` and `reviewer_overrides`.
    """
    requested = case.overrides.to_dict()
    merged = stored_overrides | requested | reviewer_overrides
    notes = [
        f"Measured with the value from the review page: {name} {value}."
        for name, value in reviewer_overrides.items()
        if requested.get(name, value) != value
    ]
    if reused := [f"{name} {value}" for name, value in merged.items() if name not in (*requested, "modality")]:
        notes.append(f"Using stored overrides: {', '.join(reused)}. Pass --reset-overrides to discard them.")
    return replace(case, overrides=CaseOverrides.parse(merged)), notes


def build_request(case: Case, job: Job, case_id: str, scan_input: ScanInput) -> CaseRequest:
    """Raise `InputError`, before the scan is read, if `job` does not apply to `case`."""
    exporters = case.get_analysis(job.analysis).get_exporters(case.files[0], bool(case.header_modality))
    if unavailable := sorted(set(job.exports) - {*exporters, PROBABILITIES_EXPORT}):
        raise InputError(EXPORT_REQUIREMENTS[unavailable[0]])
    weights = None
    if not job.mask:
        model = job.get_model(case.modality)
        (seen_in_training,) = model.get_seen_in_training([case]).values()
        weights = Weights(**model.identity, seen_in_training=seen_in_training, bundles=job.bundles)
    mask_sha256 = compute_checksum([job.mask]) if job.mask else None
    overrides = case.overrides.to_dict() | {"modality": case.modality.name}
    return CaseRequest(
        name=case.name,
        case_id=case_id,
        input=scan_input,
        settings=Settings(analysis=job.analysis, overrides=overrides, mask_sha256=mask_sha256, exports=job.exports),
        weights=weights,
        algorithm_versions=case.modality.algorithm_versions,
        mask_files=find_other_masks(job.store.directory / case.name, case.files),
        identifiers=job.identifiers,
        overwrite=job.overwrite,
    )
