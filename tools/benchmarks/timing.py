"""Timing whole processes, and printing tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

Arguments = Sequence[object]
"""Arguments of the Python interpreter."""


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    peak_gb: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gb:.1f} GB"


def time_process(arguments: Arguments) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started_s = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started_s
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{process.args} failed:\n{errors.read()}")
        return Timing(seconds, usage.ru_maxrss / 1e6, output.read())


def time_interleaved(commands: Mapping[str, Arguments], rounds: int) -> dict[str, Timing]:
    """Return each command's minimum time. Rounds are interleaved, so that load variations affect all equally."""
    timings = [{name: time_process(arguments) for name, arguments in commands.items()} for _ in range(rounds)]
    return {name: min(round_timings[name] for round_timings in timings) for name in commands}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
