"""The `training` workflow: check the data, train, and leave a run that is itself a bundle."""

import logging
import shlex
from pathlib import Path

from torch import nn

from custom_nets.bundle import monai_label_training
from custom_nets.bundle.config_generation import CODE_KEY
from custom_nets.bundle.config_initialization import build_stored_config
from custom_nets.bundle.metadata import write_derived_files
from custom_nets.bundle.migrations.apply import upgrade_bundle
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import copy_code, get_weights_path, read_metadata
from custom_nets.bundle.workflow_context import Invocation
from custom_nets.cases.case import Case
from custom_nets.cases.metric_accumulator import MetricAccumulator, Scores
from custom_nets.cases.provenance import Provenance
from custom_nets.cases.splits import read_split
from custom_nets.cases.training_history import INHERITED_SPLIT_NAME, SPLIT_NAME
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, write_json, write_text
from custom_nets.io.csv_tables import write_table
from custom_nets.jobs.metric_reporting import format_scores, write_scores
from custom_nets.malloc_tuning import retain_freed_memory
from custom_nets.modality_registry import MODALITIES
from custom_nets.nets.weights import load_weights
from custom_nets.report.html_rendering import format_number
from custom_nets.report.learning_curves import write_learning_curves
from custom_nets.training import distributed
from custom_nets.training.data_split import PatientSplit
from custom_nets.training.handlers import CheckpointHandler
from custom_nets.training.random_dataset import RandomSampleDataset
from custom_nets.training.run_directory import RunDirectory
from custom_nets.training.run_statistics import record_run_statistics
from custom_nets.training.trainer import Trainer
from custom_nets.training.validation import merge_across_ranks
from custom_nets.transforms import Pipeline

logger = logging.getLogger(__name__)
INITIAL_SCORES_NAME = "scores_before.json"


def run_training(
    invocation: Invocation | None,
    trainer: Trainer,
    patients: PatientSplit,
    pipeline: Pipeline,
    run_directory: RunDirectory,
    weights: str | None,
    pretrained: bool,
    update_bundle: bool,
) -> Path:
    run, invocation = run_directory.path, Invocation.require(invocation)
    check_data(patients, trainer)
    initial_model = None if (run / "resume.pt").exists() else load_initial_weights(trainer.network, weights, pretrained)
    retain_freed_memory()
    with run_directory.open():
        run_directory.restore_trainer(trainer)
        if trainer.state.epoch > trainer.state.max_epochs:
            raise InputError(f"{run} has already trained for {trainer.state.epoch} epochs. --epochs is the total.")
        if distributed.get_rank() == 0:
            write_run_files(run, invocation, patients, initial_model)
            run_directory.write_status(finished=False)
        if initial_model and patients.subsets["test"]:
            before = score_test_patients(pipeline, patients, get_weights_path(initial_model.root)).compute_scores(
                initial_model.get_seen_in_training(patients.subsets["test"])
            )
            if distributed.get_rank() == 0:
                write_json(run / INITIAL_SCORES_NAME, before.summary)
        logger.info("Training in %s. If it stops, go on with --resume %s", run, shlex.quote(str(run)))
        if trainer.state.epoch < trainer.state.max_epochs:
            trainer.run()
        has_saved_weights = distributed.gather_from_ranks(get_weights_path(run).exists())[0]
        if not has_saved_weights:  # No handler has saved any, so the last weights are saved.
            trainer.history = [row | {"validation_score": None} for row in trainer.history]
            CheckpointHandler(run_directory).save_checkpoint(trainer)
        distributed.gather_from_ranks(None)  # Wait until the first rank has saved.
        accumulator = score_test_patients(pipeline, patients, get_weights_path(run))
        if distributed.get_rank() == 0:
            finish_run(run_directory, trainer, patients.subsets["test"], accumulator, pipeline)
            if update_bundle and initial_model and trainer.best["epoch"]:
                monai_label_training.update_bundle(initial_model.root, run)
    distributed.leave_process_group()
    return run


def check_data(patients: PatientSplit, trainer: Trainer) -> None:
    """Read every case, so that an invalid one fails before training starts."""
    subsets = patients.subsets
    counts = [len({case.patient for case in cases}) for cases in subsets.values()]
    logger.info("Patients: %d to train, %d to validate and %d to test. Data: %s.", *counts, patients.data_source)
    if isinstance(samples := getattr(trainer.data_loader, "dataset", None), RandomSampleDataset):
        samples.load_cases()
    for case in subsets["validation"] + subsets["test"]:
        if case.files:
            case.read_label(case.read())


def load_initial_weights(network: nn.Module, weights: str | None, pretrained: bool) -> Model | None:
    """Return the bundle that the run starts from."""
    if weights is not None:
        initial_model = Model(weights)
        load_weights(network, get_weights_path(initial_model.root), add_cyst=True)
        return initial_model
    if pretrained:
        load_pretrained_weights(network)
    return None


def score_test_patients(pipeline: Pipeline, patients: PatientSplit, weights: Path) -> MetricAccumulator:
    load_weights(pipeline.network, weights, add_cyst=True)
    accumulator = MetricAccumulator(MODALITIES[patients.modality], f"{patients.data_source}, test patients")
    return merge_across_ranks(
        pipeline.score_cases(
            patients.subsets["test"][distributed.get_rank() :: distributed.get_world_size()], accumulator
        )
    )


def load_pretrained_weights(network: nn.Module) -> None:
    if not callable(load := getattr(network, "load_pretrained", None)):
        raise InputError(f"{type(network).__name__} has no pretrained weights. Pass --pretrained false.")
    load()


def build_provenance(run: Path, patients: PatientSplit, initial_model: Model | None) -> Provenance:
    if (run / "configs/inference.json").exists():
        return Provenance.from_metadata(read_metadata(run))
    inherited = initial_model.history.provenance if initial_model else Provenance()
    return inherited.add_cases(patients.cases_by_role["train"] + patients.cases_by_role["validation"])


def write_run_files(run: Path, invocation: Invocation, patients: PatientSplit, initial_model: Model | None) -> None:
    split = {case.patient: subset for subset, cases in patients.cases_by_role.items() for case in cases}
    if (run / SPLIT_NAME).exists() and read_split(run / SPLIT_NAME) != split:
        raise InputError(
            f"The patients or their split differ from {run / SPLIT_NAME}. Start a new run with --weights {run}."
        )
    for name, roles in (
        (SPLIT_NAME, split),
        (INHERITED_SPLIT_NAME, initial_model.history.roles if initial_model else {}),
    ):
        if roles:
            write_table(run / name, [{"patient": patient, "split": role} for patient, role in roles.items()])
    if (run / "configs/metadata.json").exists():
        upgrade_bundle(run)
    config = build_stored_config(invocation.config)
    if CODE_KEY in config:
        copy_code(run)
    write_json(run / "configs/train.json", config)
    if (logging_file := invocation.config_directory / "logging.conf").exists():
        write_text(run / "configs/logging.conf", logging_file.read_text(encoding="utf-8"))
    write_derived_files(run, config, build_provenance(run, patients, initial_model))


def finish_run(
    run_directory: RunDirectory,
    trainer: Trainer,
    test_cases: list[Case],
    accumulator: MetricAccumulator,
    pipeline: Pipeline,
) -> None:
    run, best = run_directory.path, trainer.best["epoch"]
    weights_note = (
        f"The weights are those of epoch {best}." if best else "No epoch beat the starting weights, so they are kept."
    )
    write_learning_curves(run / "curves.png", trainer.history)
    text = "No patient was held out, so there are no scores."
    if test_cases:
        scores = accumulator.compute_scores(Model(run).get_seen_in_training(test_cases))
        write_scores(run, scores, replace=True)
        text = format_scores(scores) + format_fine_tuning_gain(run, scores)
    command = f"kidneyseg segment SCAN --output results --bundle {shlex.quote(str(run))}"
    if (run / "custom_nets").exists():  # Trained from a packed bundle, perhaps without kidneyseg.
        config_file = shlex.quote(str(run / "configs/inference.json"))
        command = f"python -m monai.bundle run inference --config_file {config_file} --dataset_dir SCAN"
    write_text(
        run / "docs/README.md",
        f"# {run.name}\n\nA kidneyseg training run, for research and not diagnosis. {weights_note}\n\n"
        f"```\n{text}\n```\n",
    )
    training_s = sum(row["training_s"] for row in trainer.history)
    run_directory.write_status(
        finished=True,
        epochs=trainer.state.epoch,
        best_epoch=best,
        training_s=training_s,
        **record_run_statistics(run, pipeline, test_cases),
    )
    logger.info("%s\n%s\nTo use this run:\n  %s", weights_note, text, command)


def format_fine_tuning_gain(run: Path, scores: Scores) -> str:
    if not (run / INITIAL_SCORES_NAME).exists():
        return ""
    before, after = (
        format_number(summary["key_score"], 3) for summary in (read_json(run / INITIAL_SCORES_NAME), scores.summary)
    )
    return (
        f"\nDice on these held-out patients: {before} before fine-tuning, {after} after. "
        "Masks that began as the earlier weights' predictions favour those weights."
    )
