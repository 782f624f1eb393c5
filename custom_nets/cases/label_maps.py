"""A data set's label convention: from `--label_map`, or from the names in a Decathlon or nnU-Net `dataset.json`."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, wrap_read_errors
from custom_nets.io.label_map import MAX_LABEL_VALUE, LabelMap
from custom_nets.io.masks import Classes, match_class_name

logger = logging.getLogger(__name__)
type LabelMapOption = str | Mapping[Any, Any] | None
DATASET_FILE = "dataset.json"
PRESETS = {
    "amos": "2=right kidney,3=left kidney",
    "btcv": "2=right kidney,3=left kidney",
    "totalsegmentator_v1": "2=right kidney,3=left kidney",
    "totalsegmentator_v2": "2=right kidney,3=left kidney,23=cyst,24=cyst",
}
OTHER_ANATOMY = re.compile(
    r"(?<![a-z])(adrenal|aorta|arter(y|ies)|atrial|autochthon|bladder|bone|bowel|brachiocephalic|brain|cartilages?|"
    r"clavicula|colon|duodenum|o?esophagus|femur|gallbladder|gland|gluteus|heart|hepatic|hip|humerus|iliac|iliopsoas|"
    r"ivc|liver|lung|pancreas|postcava|prostate|ribs?|sacrum|scapula|skull|spinal|spleen|sternum|stomach|trachea|"
    r"ureters?|uterus|veins?|vena|vertebrae?|vessels?)(?![a-z])",
    re.IGNORECASE,
)
"""Structures of multi-organ data sets, which are background here. Any other unknown name is an error."""
LESION_SYNONYMS = re.compile(r"cancer|carcinoma|lesions?|(?<![a-z])rcc(?![a-z])", re.IGNORECASE)
KIDNEY_WORD = re.compile("kidney|renal", re.IGNORECASE)
OPTION_EXAMPLE = "such as '2=left kidney,3=right kidney'"


def find_label_map(directory: Path | None, classes: Classes, option: LabelMapOption = None) -> LabelMap | None:
    """Return the map of `option`, else that of `directory/dataset.json`, else None if the values are class indices."""
    if option is not None:
        return parse_label_map(option, classes)
    return read_label_map(path, classes) if directory and (path := directory / DATASET_FILE).is_file() else None


def parse_label_map(option: LabelMapOption, classes: Classes) -> LabelMap:
    """`option` is one of `PRESETS`, pairs of VALUE=NAME, or a dictionary like the `labels` of a `dataset.json`."""
    try:
        if isinstance(option, str):
            pairs = [entry.split("=") for entry in PRESETS.get(option.lower(), option).split(",")]
            entries = [entry for pair in pairs for entry in list_label_entries(dict([pair]))]  # type: ignore[list-item]
        else:
            entries = list_label_entries(option)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The label map {option!r} must be pairs of VALUE=NAME, {OPTION_EXAMPLE}, or one of: {', '.join(PRESETS)}."
        ) from error
    class_indices: dict[int, int] = {}
    for name, values in entries:
        if (index := match_label_name(name, classes)) is None:
            raise InputError(f"The label map has the name '{name}'. Use one of: {', '.join(classes.names)}.")
        for value in values:
            if class_indices.setdefault(value, index) != index:
                raise InputError(f"The label map {option!r} gives the value {value} two classes.")
    if not any(class_indices.values()):
        raise InputError(f"The label map {option!r} names no class but the background.")
    return LabelMap(tuple(sorted(class_indices.items())))


def list_label_entries(labels: Any) -> list[tuple[str, list[int]]]:
    """Return each name with its values, from `{VALUE: NAME}` or from `{NAME: VALUE or VALUES}`."""
    entries = []
    for key, entry in labels.items():
        name, values = (entry, key) if str(key).strip().isdigit() else (key, entry)
        values = [int(str(value)) for value in (values if isinstance(values, list | tuple) else [values])]
        if not all(0 <= value <= MAX_LABEL_VALUE for value in values):
            raise ValueError(f"a label value is outside 0 to {MAX_LABEL_VALUE}")
        entries.append((str(name).strip(), values))
    return entries


def match_label_name(name: str, classes: Classes) -> int | None:
    return 0 if name.lower() == "background" else match_class_name(LESION_SYNONYMS.sub("tumour", name), classes)


def read_label_map(path: Path, classes: Classes) -> LabelMap | None:
    """Return None if `path` declares no labels, or only the class indices themselves."""
    content = read_json(path)
    with wrap_read_errors(path, "a data set description"):
        entries = list_label_entries(content.get("labels", {}) if isinstance(content, dict) else {})
    names = resolve_regions(entries)
    other_organs = [name for name in names.values() if OTHER_ANATOMY.search(name) and not is_renal(name)]
    class_indices = {}
    for value, name in names.items():
        index = 0 if OTHER_ANATOMY.search(name) else match_label_name(name, classes)
        index = 0 if index is None and value == 0 else index
        if index is None or (index and other_organs and not is_renal(name)):  # A tumour may be another organ's.
            raise InputError(
                f"{path} calls the label {value} '{name}', which is not clearly one of: {', '.join(classes.names)}. "
                f"Rename it, or state the classes with a label map, {OPTION_EXAMPLE}."
            )
        class_indices[value] = index
    if class_indices and not any(class_indices.values()):
        raise InputError(f"{path} names no kidney, only: {', '.join(names.values())}.")
    if all(value == index for value, index in class_indices.items()):
        return None
    mapping = [f"{value} '{names[value]}' as {classes.names[index]}" for value, index in class_indices.items() if index]
    logger.warning("%s: reading the labels %s, and any other as background.", path, ", ".join(mapping))
    return LabelMap(tuple(class_indices.items()), path)


def is_renal(name: str) -> bool:
    return bool(KIDNEY_WORD.search(name.lower().replace("adrenal", "")))


def resolve_regions(entries: list[tuple[str, list[int]]]) -> dict[int, str]:
    """Return for each value the name of the smallest of nnU-Net's regions that contains it.

    What remains of a region of masses without its tumours is the cysts, as in KiTS23.
    """
    names: dict[int, str] = {}
    for name, values in sorted(entries, key=lambda entry: len(entry[1])):
        has_subregion = not names.keys().isdisjoint(values)
        for value in values:
            names.setdefault(value, "cyst" if has_subregion and name.lower() in ("mass", "masses") else name)
    return dict(sorted(names.items()))


def report_unused_channels(directory: Path, paths: list[Path]) -> None:
    """Log the files of nnU-Net's further channels, `paths`, because the networks take one channel."""
    content = read_json(path) if (path := directory / DATASET_FILE).is_file() else {}
    names = (content.get("channel_names") or content.get("modality")) if isinstance(content, dict) else None
    logger.warning(
        "%s: only channel 0000%s is used. %d files of further channels are not, such as %s.",
        directory,
        f" of {names}" if names else "",
        len(paths),
        paths[0].name,
    )
