"""Runs a command and prints its seconds by stage as JSON: python -m tools.benchmarks.stages ARGUMENTS..."""

import contextlib
import functools
import json
import sys
import time
from collections import Counter
from typing import Any

from custom_nets.bundle.model import Model
from custom_nets.cli.main import main
from custom_nets.jobs import case_processing
from custom_nets.modality_registry import MODALITIES

seconds: Counter[str] = Counter()


def instrument_function(stage: str, owner: Any, name: str) -> None:
    function = getattr(owner, name)

    @functools.wraps(function)
    def call_timed(*arguments: Any, **keywords: Any) -> Any:
        started_s = time.perf_counter()
        result = function(*arguments, **keywords)
        seconds[stage] += time.perf_counter() - started_s
        return result

    setattr(owner, name, call_timed)


if __name__ == "__main__":
    instrument_function("imports, weights and reading", case_processing, "read_scan_while_loading_model")
    instrument_function("segmentation", Model, "segment_scan")
    for modality in MODALITIES.values():
        instrument_function("writing", modality.masks, "write_mask")
        for analysis in set(modality.analyses.values()):
            instrument_function("measuring", analysis, "measure_scan")
            instrument_function("writing", analysis, "write_report_files")
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):
        main(sys.argv[1:])
    print(json.dumps(seconds))
