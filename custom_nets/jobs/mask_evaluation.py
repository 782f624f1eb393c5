"""Scoring saved masks against labels."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from custom_nets.cases.case import Case
from custom_nets.cases.data_sources import is_simulated
from custom_nets.cases.datasets import get_index_stem, get_patient_id, read_index
from custom_nets.cases.directory_scan import LABEL_DIRECTORIES, LABEL_NAME
from custom_nets.cases.discovery import NAMED_BY_DIRECTORY
from custom_nets.cases.label_maps import DATASET_FILE, find_label_map
from custom_nets.cases.metric_accumulator import MetricAccumulator, Scores
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import get_stem, list_visible_children, read_json
from custom_nets.io.atomic_publish import BACKUP_PREFIX
from custom_nets.io.directory_walk import walk_directories
from custom_nets.io.masks import Classes, is_mask_file
from custom_nets.io.volumes import is_volume
from custom_nets.modality_registry import MODALITIES, CaseOverrides
from custom_nets.results.store import ResultStore
from custom_nets.results.stored_case import StoredCase


def has_label_directory(directory: Path) -> bool:
    return any(is_label_directory(path) for path in list_visible_children(directory))


def is_label_directory(path: Path) -> bool:
    return path.name.lower() in LABEL_DIRECTORIES - {"instances"} and path.is_dir()


def find_masks(root: Path) -> list[Path]:
    """Return the files named as masks or in a label directory. A directory with neither gives every mask file."""
    contains_labels = cache(has_label_directory)

    def should_enter(directory: Path) -> bool:
        if contains_labels(directory.parent):
            return is_label_directory(directory)
        return directory.name != "instances" and not directory.name.lower().startswith("images")

    masks = []
    for directory, paths in walk_directories(root, should_enter):
        files = [
            path for path in paths if path.is_file() and is_mask_file(path) and not path.name.startswith(BACKUP_PREFIX)
        ]
        files = [path for path in files if path.suffix.lower() != ".json" or "shapes" in read_json(path)]
        named_masks = [path for path in files if LABEL_NAME.fullmatch(get_stem(path)) or path.suffix.lower() == ".json"]
        if not contains_labels(directory):
            masks += named_masks or [path for path in files if get_stem(path).lower() not in NAMED_BY_DIRECTORY]
    return masks


def group_masks_by_case(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    masks: dict[str, Path] = {}
    for file in find_masks(path) if path.is_dir() else [path]:
        label_match = LABEL_NAME.fullmatch(get_stem(file))
        name = (
            (label_match[1] or file.resolve().parent.name)
            if label_match
            else get_stem(file).removeprefix("prediction_")
        )
        name = name.removesuffix("_0000") if name.count("_") > 1 else name
        if masks.setdefault(name, file) != file:
            raise InputError(f"{masks[name]} and {file} are both masks of the case '{name}'.")
    if not masks:
        raise InputError(f"{path} holds no PNG, NIfTI, NRRD, MHA or LabelMe mask.")
    return masks


def pair_masks(predictions: Path, labels: Path, only_predicted: bool) -> dict[str, tuple[Path, Path]]:
    predicted, labelled = group_masks_by_case(predictions), group_masks_by_case(labels)
    if predictions.is_file() and labels.is_file():
        return {next(iter(labelled)): (predictions, labels)}
    for name in predicted.keys() - labelled.keys():  # An output directory is named after nnU-Net's CASE_0000.
        predicted.setdefault(name.removesuffix("_0000"), predicted[name])
    missing = sorted(labelled.keys() - predicted.keys())
    if len(missing) == len(labelled):
        raise InputError(
            f"No case has both masks: predictions are named like '{min(predicted)}', and labels like '{missing[0]}'."
        )
    if missing and not only_predicted:
        raise InputError(
            f"{len(missing)} labelled cases have no prediction, such as '{missing[0]}'. Leaving out failed cases "
            "inflates a score; if they were left out on purpose, pass --only-predicted."
        )
    return {name: (predicted[name], label) for name, label in labelled.items() if name in predicted}


def read_stored_case(mask_path: Path) -> StoredCase | None:
    """Return the result that `mask_path` belongs to, if it is in a case directory."""
    directory = mask_path.resolve().parent
    store = ResultStore(directory.parent)
    return store.read_case(directory.name) if store.has_result(directory.name) else None


def find_dataset_directory(*directories: Path) -> Path | None:
    return next((directory for directory in directories if (directory / DATASET_FILE).is_file()), None)


def find_classes(modality_name: str, dataset_directory: Path | None, option: str | None) -> Classes:
    """Return the modality's classes with the label map of `option` or of `dataset_directory`."""
    classes = MODALITIES[modality_name].classes
    return replace(classes, label_map=find_label_map(dataset_directory, classes, option))


def score_masks(
    predictions: Path,
    labels: Path,
    modality: str | None = None,
    only_predicted: bool = False,
    label_map: str | None = None,
) -> Scores:
    """A case whose prediction or label is a rejected result is left out, and listed under `rejected_cases`.

    `label_map` states the values of `labels`. Otherwise a `dataset.json` does, as it may for `predictions`.
    """
    get_classes = cache(find_classes)
    patients = {get_index_stem(row): row.get("patient") for path in (labels, labels.parent) for row in read_index(path)}
    seen_in_training: dict[str, bool | None] = {}
    modalities, entries, rejected_names = set(), [], []
    for name, (prediction_path, label_path) in pair_masks(predictions, labels, only_predicted).items():
        stored, stored_label = read_stored_case(prediction_path), read_stored_case(label_path)
        if any(case and case.review_status == "rejected" for case in (stored, stored_label)):
            rejected_names.append(name)
            continue
        result = stored.result if stored else None
        modality_name = modality or (result.modality if result else "ct" if is_volume(prediction_path) else None)
        if modality_name is None:
            raise InputError(f"{prediction_path} does not say what its classes are. Pass --modality nm or ct.")
        modalities.add(modality_name)
        if len(modalities) > 1:
            raise InputError(f"{predictions} holds both CT and scintigraphy. Score them separately.")
        specified_patient = patients.get(name) or (result.settings.overrides.get("patient") if result else None)
        patient = get_patient_id(
            Case(name=name, files=(), overrides=CaseOverrides.parse({"patient": specified_patient}))
        )
        if result and result.weights and result.weights.seen_in_training is not False:
            seen_in_training[patient] = seen_in_training.get(patient) or result.weights.seen_in_training
        label_directory = None if stored_label else find_dataset_directory(*label_path.absolute().parents[:2], labels)
        prediction_directories = prediction_path.absolute().parents[: 1 + is_label_directory(prediction_path.parent)]
        label_classes = get_classes(modality_name, label_directory, label_map)
        prediction_classes = get_classes(modality_name, find_dataset_directory(*prediction_directories), None)
        counts = MODALITIES[modality_name].scorer.score_files(
            label_path, prediction_path, label_classes, prediction_classes
        )
        entries.append((name, patient, counts))
    if not entries:
        raise InputError(f"Every case of {predictions} and {labels} is a rejected result, so none is scored.")
    data = labels.resolve().name + (" (simulated)" if is_simulated(labels) else "")
    accumulator = MetricAccumulator(MODALITIES[modalities.pop()], data)
    accumulator.entries += entries
    scores = accumulator.compute_scores(seen_in_training)
    scores.summary["rejected_cases"] = rejected_names
    return scores
