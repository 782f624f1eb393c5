"""The `evaluating` workflow."""

from pathlib import Path

from tqdm import tqdm

from custom_nets.bundle.model import Model
from custom_nets.bundle.workflow_context import Invocation
from custom_nets.cases.label_maps import LabelMapOption
from custom_nets.cases.metric_accumulator import MetricAccumulator
from custom_nets.cases.splits import get_subset
from custom_nets.errors import InputError
from custom_nets.jobs.metric_reporting import format_scores, write_scores
from custom_nets.modality_registry import MODALITIES
from custom_nets.training.data_split import Directories, load_labelled_cases, read_explicit_split

FIRST_NEW_SEED = 1_000_000  # Training runs validate and test on the seeds from 0.


def run_evaluation(
    invocation: Invocation | None,
    modality: str,
    dataset_dir: Directories,
    output_dir: str,
    cases: str | None,
    view: str | None,
    split: str | None,
    fold: int | None,
    simulated_patients: int,
    unchecked: bool,
    label_map: LabelMapOption,
) -> None:
    """Score the test patients if there is a split, and else every labelled case."""
    config = Invocation.require(invocation).config
    model = Model(config["bundle_root"], config)
    if fold is not None and not split:
        raise InputError(
            "--fold goes with a --split file of folds. To score a run's own fold, pass --split RUN/split.csv."
        )
    labelled_cases, data = load_labelled_cases(
        modality,
        dataset_dir,
        cases,
        view,
        range(FIRST_NEW_SEED, FIRST_NEW_SEED + simulated_patients),
        unchecked,
        label_map,
    )
    if explicit_split := read_explicit_split(dataset_dir, split, fold):
        held_out = "test" if "test" in explicit_split.values() else "validation"
        labelled_cases, data = (
            [case for case in labelled_cases if get_subset(case.patient, explicit_split) == held_out],
            f"{data}, held-out patients",
        )
    if not labelled_cases:
        raise InputError("There is no patient to score: the split holds out none of these.")
    scores = model.pipeline.score_cases(
        tqdm(labelled_cases, unit="case", disable=None), MetricAccumulator(MODALITIES[modality], data)
    ).compute_scores(model.get_seen_in_training(labelled_cases))
    scores.summary["weights"] = model.identity
    print(format_scores(scores))
    print(f"Saved to {write_scores(Path(str(output_dir)), scores)}")
