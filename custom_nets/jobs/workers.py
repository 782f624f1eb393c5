"""Processing several cases in parallel, where cores and memory allow."""

import errno
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass

import joblib
import psutil

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.jobs.case_processing import Outcome, ResultConflictError, process_case
from custom_nets.jobs.job_options import Job

BYTES_PER_WORKER = 3e9  # For a CT of 1,000 slices.
MAX_WORKERS = 8
MIN_CASES = 3
MIN_CASES_ONCE_LOADED = 12  # Each worker must import what this process has already imported.


@dataclass(frozen=True)
class CaseError:
    message: str
    has_valid_result: bool = False
    """Whether the request was refused to protect a stored result of the same scan."""


def try_process_case(case: Case, job: Job) -> Outcome | CaseError:
    """Return any error but a full disk, which stops the cohort."""
    try:
        with job.store.lock_case(case.name):
            return process_case(case, job)
    except ResultConflictError as error:
        return CaseError(str(error), error.is_same_scan)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return CaseError(str(error) if isinstance(error, InputError | OSError) else f"An unexpected error: {error!r}")


def choose_worker_count(cases: Sequence[Case], job: Job) -> int:
    pending_count = len(cases) if job.overwrite else sum(not job.store.has_result(case.name) for case in cases)
    if pending_count < (MIN_CASES_ONCE_LOADED if "monai" in sys.modules else MIN_CASES):
        return 1
    max_count_for_memory = int(psutil.virtual_memory().available / BYTES_PER_WORKER)
    return max(1, min(joblib.cpu_count(), max_count_for_memory, pending_count, MAX_WORKERS))


def exit_with_process(pid: int) -> None:
    """End this worker once the process `pid` has ended. A killed parent cannot stop its workers."""

    def wait_and_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).wait()
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def iterate_outcomes(cases: Sequence[Case], job: Job, worker_count: int | None) -> Iterator[Outcome | CaseError]:
    """Yield in the order of `cases`. The workers share the cores, and each loads its own network."""
    finished_count = 0
    if (worker_count := worker_count or choose_worker_count(cases, job)) > 1:
        pool = joblib.Parallel(
            worker_count, return_as="generator", batch_size=1, initializer=exit_with_process, initargs=(os.getpid(),)
        )
        try:
            for outcome in pool(joblib.delayed(try_process_case)(case, job) for case in cases):
                finished_count += 1
                yield outcome
        except BrokenProcessPool:
            print("A worker was killed, perhaps out of memory. Continuing with one case at a time.", file=sys.stderr)
    yield from (try_process_case(case, job) for case in cases[finished_count:])
