"""Running a job over many cases. A failed case is reported, and the others continue."""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.jobs.case_matching import assign_case_directories
from custom_nets.jobs.case_processing import Outcome
from custom_nets.jobs.cohort_index import INDEX_FILES, check_index_is_generated, migrate_index, write_index
from custom_nets.jobs.cohort_rows import read_cohort
from custom_nets.jobs.job_options import Job
from custom_nets.jobs.workers import CaseError, iterate_outcomes
from custom_nets.modality_registry import get_result_analysis
from custom_nets.results.store import Failure

type OutcomeCallback = Callable[[Case, Outcome | CaseError], None]
type CaseLoop = Callable[[Sequence[Case], Job, int | None, OutcomeCallback], None]


def format_outcome(name: str, outcome: Outcome) -> str:
    result = outcome.result
    summary = get_result_analysis(result).format_summary_line(result.measurements)
    lines = [f"{name}: {summary} ({outcome.status})" if outcome.status else f"{name}: {summary}"]
    lines += [f"  ! {flag.message}" for flag in result.flags]
    if unused_files := result.measurements["study"].get("files_not_used"):
        lines.append(f"  Not measured, as they show other views: {', '.join(unused_files)}.")
    return "\n".join([*lines, *(f"  {note}" for note in outcome.notes)])


def parse_shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard is '{text}', but must be K/N, with K from 1 to N, such as 2/8.")
    return int(match[1]), int(match[2])


def run_cohort(
    cases: Sequence[Case],
    job: Job,
    shard: str | None = None,
    worker_count: int | None = None,
    case_loop: CaseLoop | None = None,
) -> None:
    """Process `cases`, or for the shard K/N every Nth of them by name, starting from the Kth.

    `case_loop` replaces `process_cases`, for a caller that iterates over the cases itself.

    Raises:
        InputError: After the last case, if any case failed.
    """
    if job.mask and len(cases) > 1:
        raise InputError(
            f"--mask goes with one study, but there are {len(cases)}. Edit the masks in the output and run again."
        )
    if job.mask and not job.mask.is_file():
        raise InputError(f"The mask {job.mask} does not exist.")
    store, (shard_number, shard_count) = job.store, parse_shard(shard)
    shard_names = set(sorted(case.name for case in cases)[shard_number - 1 :: shard_count])
    shard_cases = [case for case in cases if case.name in shard_names]
    check_index_is_generated(store)
    store.directory.mkdir(parents=True, exist_ok=True)
    with store.lock_run(shard_number, shard_count):
        store.finish_interrupted_cases()
        backups = migrate_index(store)
        stored_inputs = {name: result.input for name, result in read_cohort(store).results.items()}
        shard_cases = assign_case_directories(shard_cases, store, stored_inputs, INDEX_FILES)
        rejected_inputs = {failure.files for failure in store.read_failures().values() if failure.verdict}
        store.remove_failures({file for case in shard_cases for file in case.resolved_files})
        reporter = OutcomeReporter(job, rejected_inputs)
        (case_loop or process_cases)(shard_cases, job, worker_count, reporter)
        failed_count = reporter.failed_count
        if failed_count < len(cases) or len(cases) > 1 or stored_inputs:
            backups += write_index(store, job.warnings)
    for path in backups:
        print(f"Your version of a table or page is backed up as {path}")
    if failed_count < len(shard_cases):
        page = "index.html" if len(cases) > 1 else f"{shard_cases[0].name}/report.html"
        print(f"Open {store.directory / page}")
    if failed_count:
        raise InputError(f"{failed_count} of {len(shard_cases)} cases failed.")


def process_cases(cases: Sequence[Case], job: Job, worker_count: int | None, report: OutcomeCallback) -> None:
    outcomes = iterate_outcomes(cases, job, worker_count)
    progress = tqdm(outcomes, total=len(cases), unit="case", disable=len(cases) < 2 or None)
    for case, outcome in zip(cases, progress, strict=True):
        report(case, outcome)


@dataclass
class OutcomeReporter:
    """Prints each outcome and stores each failure. A failure of `rejected_inputs` stays rejected."""

    job: Job
    rejected_inputs: Collection[tuple[str, ...]]
    failed_count: int = 0

    def __call__(self, case: Case, outcome: Outcome | CaseError) -> None:
        if not isinstance(outcome, CaseError):
            tqdm.write(format_outcome(case.name, outcome))
            return
        self.failed_count += 1
        if not outcome.has_valid_result:
            is_rejected = case.resolved_files in self.rejected_inputs
            self.job.store.save_failure(create_failure(case, self.job, outcome.message, is_rejected))
        tqdm.write(f"{case.name}: FAILED. {outcome.message}", sys.stderr)


def create_failure(case: Case, job: Job, message: str, is_rejected: bool) -> Failure:
    return Failure(
        name=case.name,
        error=message,
        files=case.resolved_files,
        part=case.part,
        header_modality=case.header_modality,
        overrides=case.overrides.to_dict(),
        analysis=job.analysis,
        exports=job.exports,
        bundles=job.bundles,
        identifiers=job.identifiers,
        verdict="rejected" if is_rejected else None,
    )
