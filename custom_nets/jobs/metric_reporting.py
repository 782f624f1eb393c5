"""Scores as text and files."""

import itertools
from pathlib import Path

from custom_nets.cases.data_sources import DECLARATION_NAME
from custom_nets.cases.metric_accumulator import Scores
from custom_nets.io.atomic_files import read_json, write_json
from custom_nets.io.csv_tables import write_table


def format_scores(scores: Scores) -> str:
    summary = scores.summary
    lines = [f"Scores on {summary['patients']} patients. Data: {summary['data']}."]
    if seen := summary["patients_seen_in_training"]:
        lines.append(
            f"The weights were trained on {len(seen)} of these patients, such as {seen[0]}, so this is no fair test."
        )
    if possibly_seen := summary["patients_possibly_seen_in_training"]:
        lines.append(
            f"{len(possibly_seen)} of these patients, such as {possibly_seen[0]}, have the IDs of public patients that "
            f"the weights were trained on. If they are the same, this is no fair test. A {DECLARATION_NAME} decides it."
        )
    if rejected := summary.get("rejected_cases"):
        lines.append(f"Rejected results, which are left out, so the scores may be too high: {', '.join(rejected)}.")
    return "\n".join(lines + scores.modality.scorer.format_score_lines(summary))


def write_scores(directory: Path, scores: Scores, replace: bool = False) -> Path:
    """Write `scores.json` and `scores.csv`. If they hold other scores, use `scores_2` and so on, unless `replace`."""
    paths = (directory / f"scores{f'_{number}' if number > 1 else ''}.json" for number in itertools.count(1))
    path = next(path for path in paths if replace or not path.exists() or read_json(path) == scores.summary)
    write_table(path.with_suffix(".csv"), scores.rows)
    write_json(path, scores.summary)
    return path
