"""Reading finished runs, and pooling those of one method."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from custom_nets.analysis.comparison import Comparison, Fractions, Method, Run
from custom_nets.cases.metric_accumulator import SCORES_FORMAT
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_versioned_json, wrap_read_errors
from custom_nets.io.csv_tables import read_table
from custom_nets.io.training_run_status import read_run_status
from custom_nets.modality_interface import Modality
from custom_nets.modality_registry import MODALITIES

SAME_METHOD_KEYS = {
    "seed",
    "fold",
    "folds",
    "split",
    "dataset_dir",
    "cases",
    "output_dir",
    "cache_dir",
    "workers",
    "device",
}


def sum_patient_fractions(rows: list[dict[str, str]], modality: Modality) -> Fractions:
    totals: dict[str, dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for row in rows:
        for score, fraction in modality.scorer.get_score_fractions(row).items():
            totals[score][row["patient"]] += fraction
    return {
        score: {patient: (pair[0], pair[1]) for patient, pair in by_patient.items()}
        for score, by_patient in totals.items()
    }


def load_run(path: Path, config: dict) -> Run:
    with wrap_read_errors(path, "a run"), np.load(path / "examples.npz") as examples:
        return Run(
            name=path.name,
            seed=config["seed"],
            status=read_run_status(path),
            fractions=sum_patient_fractions(read_table(path / "scores.csv", "patient"), MODALITIES[config["modality"]]),
            history=read_table(path / "curves.csv", "epoch"),
            examples=dict(examples),
        )


def compare_runs(paths: Sequence[Path], read_config: Callable[[Path], dict]) -> Comparison:
    """Runs are pooled only if their configs differ in nothing but `SAME_METHOD_KEYS`."""
    groups: list[tuple[dict, Method]] = []
    sources = set()
    for path in dict.fromkeys(path.resolve() for path in paths):
        if not read_run_status(path)["finished"]:
            raise InputError(f"{path} is unfinished. Finish it with --resume {shlex.quote(str(path))}.")
        if not (path / "scores.json").exists():
            raise InputError(f"{path} held out no test patients, so it has no scores.")
        config = read_config(path)
        sources.add((config["modality"], read_versioned_json(path / "scores.json", SCORES_FORMAT)["data"]))
        settings = {key: value for key, value in config.items() if key not in SAME_METHOD_KEYS}
        method = next((method for group_settings, method in groups if group_settings == settings), None)
        if method is None:
            same_name_count = sum(group_settings["method"] == config["method"] for group_settings, _ in groups)
            method = Method(config["method"] + (f" ({same_name_count + 1})" if same_name_count else ""), [])
            groups.append((settings, method))
        method.runs.append(load_run(path, config))
    if len(sources) > 1:
        raise InputError(f"These runs were scored on different data: {'; '.join(sorted(map(' '.join, sources)))}.")
    first, *others = methods = [method for _, method in groups]
    for other in others:
        if other.patients != first.patients:
            raise InputError(
                f"{first.name} and {other.name} were scored on different patients ({len(first.patients)} and "
                f"{len(other.patients)}; '{min(set(first.patients) ^ set(other.patients))}' is in one only). "
                "Give the same split or folds of each."
            )
    return Comparison(sources.pop()[1], methods)
