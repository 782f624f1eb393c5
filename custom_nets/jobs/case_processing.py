"""Building the request for one case, and executing its plan. A user's mask is never lost."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.io.atomic_publish import back_up_file
from custom_nets.jobs.case_request import build_request, merge_overrides
from custom_nets.jobs.job_options import Job, Model
from custom_nets.jobs.result_writer import write_case
from custom_nets.jobs.stored_masks import read_segmentation
from custom_nets.modality_interface import Scan
from custom_nets.modality_registry import get_modality
from custom_nets.results.case_result import RESULT_NAME, CaseResult, OverrideValues, Review, ScanInput, write_result
from custom_nets.results.planning import CaseRequest, Conflict, Remeasure, Segment, Skip, plan_case
from custom_nets.results.stored_case import StoredCase, get_case_id
from custom_nets.results.versions import save_version

READ_AHEAD_TIMEOUT_S = 0.1
CONFLICT_DESCRIPTIONS = {
    "other_scan": "a result of other input",
    "other_weights": "a result of other weights",
    "other_analysis": "the measurements of `kidneyseg {analysis}`",
}


class ResultConflictError(InputError):
    """A request would replace a stored result, and lacks `--overwrite`."""

    def __init__(self, conflict: Conflict, stored: StoredCase) -> None:
        description = CONFLICT_DESCRIPTIONS[conflict.reason].format(analysis=stored.result.settings.analysis)
        super().__init__(
            f"{stored.directory} holds {description}. Pass --overwrite to replace it, or choose another --output."
        )
        self.is_same_scan = conflict.reason != "other_scan"


@dataclass(frozen=True)
class Outcome:
    result: CaseResult
    status: str = ""
    """How the result was obtained, unless by a plain segmentation."""
    notes: tuple[str, ...] = ()


def process_case(case: Case, job: Job, reviewer_overrides: OverrideValues | None = None) -> Outcome:
    """Bring the directory of `case` up to date. Requires `job.store.lock_case(case.name)`.

    Args:
        case: The scan, with the overrides of the current command.
        job: The options of the command.
        reviewer_overrides: If not None, replaces the stored overrides from the review page.
    """
    stored = job.store.read_case(case.name) if job.store.has_result(case.name) else None
    if stored and stored.is_mask_changed:
        back_up_file(stored.mask_path)
    scan_input = ScanInput(case.resolved_files, compute_checksum(case.files), case.part)
    case_id = get_case_id(scan_input, stored)
    inherited = stored.result if stored and stored.result.case_id == case_id and not job.reset_overrides else None
    if reviewer_overrides is None:
        reviewer_overrides = inherited.review.overrides if inherited else {}
    case, notes = merge_overrides(case, inherited.settings.overrides if inherited else {}, reviewer_overrides)
    request = build_request(case, job, case_id, scan_input)
    plan = plan_case(stored, request)
    if isinstance(plan, Segment):
        outcome = segment_case(case, job, request, stored, Review(overrides=reviewer_overrides), plan)
    else:
        assert stored is not None
        match plan:
            case Conflict():
                raise ResultConflictError(plan, stored)
            case Skip():
                outcome = skip_case(request, stored)
            case Remeasure():
                review = structs.replace(stored.review, overrides=reviewer_overrides)
                outcome = remeasure_case(case, job, request, stored, review)
    return replace(outcome, notes=(*notes, *outcome.notes))


def skip_case(request: CaseRequest, stored: StoredCase) -> Outcome:
    result = structs.replace(stored.result, input=request.input)
    if result != stored.result:  # The scan has moved.
        write_result(stored.directory / RESULT_NAME, result)
    return Outcome(result, "already done")


def remeasure_case(case: Case, job: Job, request: CaseRequest, stored: StoredCase, review: Review) -> Outcome:
    scan = case.read()
    segmentation = read_segmentation(stored, scan)
    if job.reset_overrides:
        save_version(stored.directory, stored.result, stored.mask_path)
    result, backups = write_case(
        job, inherit_mask_provenance(request, stored.result), scan, segmentation, review, stored, keep_mask_file=True
    )
    status = "from the edited mask" if stored.is_mask_edited else "from your mask" if stored.has_user_mask else ""
    return Outcome(result, status or "from the stored mask", format_backup_notes(backups))


def inherit_mask_provenance(request: CaseRequest, result: CaseResult) -> CaseRequest:
    """Return `request` with the weights, `--mask` file and segmentation version that produced the mask of `result`."""
    return replace(
        request,
        weights=result.weights,
        settings=structs.replace(request.settings, mask_sha256=result.settings.mask_sha256),
        algorithm_versions={
            **request.algorithm_versions,
            "segmentation": result.algorithm_versions.get("segmentation", 0),
        },
    )


def segment_case(
    case: Case, job: Job, request: CaseRequest, stored: StoredCase | None, review: Review, plan: Segment
) -> Outcome:
    if job.mask:
        scan = case.read()
        segmentation = case.modality.masks.read_segmentation(job.mask, scan)
    else:
        assert request.weights is not None
        model = job.get_model(case.modality)
        scan = read_scan_while_loading_model(case, model)
        segmentation = model.segment_scan(scan)
        request = replace(request, weights=structs.replace(request.weights, **model.describe_runtime()))
    mask_path = job.store.directory / case.name / case.modality.masks.get_mask_name(scan)
    check_input_is_not_replaced(case, mask_path)
    notes = []
    if needs_mask_backup(mask_path, scan, segmentation.mask, stored, plan, job):
        notes.append(f"The previous mask is backed up as {back_up_file(mask_path).name}.")
    is_replacing_overrides = stored and (job.reset_overrides or stored.result.case_id != request.case_id)
    if stored and stored.mask_sha256 and (stored.review != review or is_replacing_overrides):
        save_version(stored.directory, stored.result, stored.mask_path)
    result, backups = write_case(job, request, scan, segmentation, review, stored, keep_mask_file=False)
    return Outcome(result, "by this release" if plan.is_upgrade else "", (*notes, *format_backup_notes(backups)))


def read_scan_while_loading_model(case: Case, model: Model) -> Scan:
    """Reading starts `READ_AHEAD_TIMEOUT_S` earlier, so that an invalid header fails before the network loads."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(case.read)
        if wait([future], timeout=READ_AHEAD_TIMEOUT_S).not_done or not future.exception():
            model.load()
        return future.result()


def check_input_is_not_replaced(case: Case, mask_path: Path) -> None:
    if any(file.resolve() in (mask_path.resolve(), mask_path.with_name("image.png").resolve()) for file in case.files):
        raise InputError(f"The result would replace its own input in {mask_path.parent}. Choose another --output.")


def needs_mask_backup(
    path: Path, scan: Scan, new_mask: np.ndarray, stored: StoredCase | None, plan: Segment, job: Job
) -> bool:
    """Whether the file `path` could not be reproduced once `new_mask` replaces it.

    Raises:
        InputError: The file belongs to no result, and `job` has neither `overwrite` nor `mask`.
    """
    if not path.exists():
        return False
    if stored and stored.mask_path == path:
        return stored.has_user_mask or (plan.is_upgrade and not is_mask_file_equal(path, new_mask, scan))
    if is_mask_file_equal(path, new_mask, scan):
        return False
    if not (job.overwrite or job.mask):
        raise InputError(
            f"{path} exists without a result. Choose another --output, or pass --overwrite, which keeps a backup."
        )
    return True


def is_mask_file_equal(path: Path, mask: np.ndarray, scan: Scan) -> bool:
    try:
        return np.array_equal(get_modality(scan).masks.read_mask(path, scan), mask)
    except InputError:
        return False


def format_backup_notes(backups: list[Path]) -> tuple[str, ...]:
    return tuple(f"A file that kidneyseg had not written is backed up as {path.name}." for path in backups)
