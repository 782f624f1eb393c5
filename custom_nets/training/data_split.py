"""The cases of a training run, split by patient."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from custom_nets.cases.case import Case
from custom_nets.cases.data_sources import is_simulated
from custom_nets.cases.datasets import (
    INDEX_NAME,
    assign_patient_id,
    find_labelled_cases,
    get_index_stem,
    get_patient_id,
    read_index,
)
from custom_nets.cases.discovery import create_file_case
from custom_nets.cases.label_maps import LabelMapOption, parse_label_map
from custom_nets.cases.simulated import create_simulated_cases
from custom_nets.cases.splits import parse_split, read_split, split_patients
from custom_nets.cases.training_history import TrainingHistory
from custom_nets.errors import InputError
from custom_nets.modality_registry import MODALITIES, CaseOverrides
from custom_nets.training import distributed
from custom_nets.training.ct.unlabelled_cases import find_unlabelled_cases

Directories = str | Sequence[str] | None
SUBSETS = ("train", "validation", "test")


def parse_directories(dataset_dir: Directories) -> list[Path]:
    names = dataset_dir if isinstance(dataset_dir, list | tuple) else [dataset_dir]
    if any(name == "" for name in names):
        raise InputError("--dataset_dir is empty. Name a directory.")
    return [Path(str(name)) for name in names if name is not None]


def load_labelled_cases(
    modality: str,
    dataset_dir: Directories,
    overrides_csv: str | None,
    view: str | None,
    simulation_seeds: range,
    unchecked: bool = False,
    label_map: LabelMapOption = None,
) -> tuple[list[Case], str]:
    """Return the cases and a description of their source. Without `dataset_dir`, they are simulated."""
    if not (directories := parse_directories(dataset_dir)):
        if label_map is not None:
            raise InputError("--label_map goes with --dataset_dir.")
        return create_simulated_cases(modality, simulation_seeds), "simulated"
    overrides = CaseOverrides.parse({"modality": modality, "view": view})
    cases = find_labelled_cases(
        directories, overrides, Path(overrides_csv) if overrides_csv else None, unchecked, label_map
    )
    names = " and ".join(directory.resolve().name for directory in directories)
    return cases, names + (" (simulated)" if any(is_simulated(case.files[0]) for case in cases) else "")


def read_explicit_split(dataset_dir: Directories, split: str | None, fold: int | None = None) -> dict[str, str]:
    """Read the file `split`, or else the `split` column of each directory's `index.csv`."""
    if split:
        return read_split(Path(split), fold)
    directories = parse_directories(dataset_dir)
    pairs = [
        (row.get("patient") or get_patient_id(Case(name=get_index_stem(row), files=())), row["split"])
        for directory in directories
        for row in read_index(directory)
        if "split" in row
    ]
    return parse_split(pairs, directories[0] / INDEX_NAME) if pairs else {}


@dataclass(kw_only=True)
class PatientSplit:
    """Nothing is read before first use."""

    modality: str
    dataset_dir: Directories = None
    unlabelled_dir: Directories = None
    cases: str | None = None
    view: str | None = None
    split: str | None = None
    unchecked: bool = False
    label_map: LabelMapOption = None
    fold: int | None = None
    folds: int = 5
    validation_fraction: float = 0.2
    simulated_patients: int = 0
    history: TrainingHistory = field(default_factory=TrainingHistory)
    """Of the starting weights. Without an explicit split or fold, their patients keep their roles."""
    listed_train: Sequence[dict] = ()
    """Pairs of `image` and `label` files, as from MONAI Label. They replace `dataset_dir`."""
    listed_validation: Sequence[dict] = ()

    @cached_property
    def cases_and_source(self) -> tuple[list[Case], str]:
        if not self.listed_train:
            return load_labelled_cases(
                self.modality,
                self.dataset_dir,
                self.cases,
                self.view,
                range(self.simulated_patients),
                self.unchecked,
                self.label_map,
            )
        overrides = CaseOverrides.parse({"modality": self.modality, "view": self.view})
        label_map = parse_label_map(self.label_map, MODALITIES[self.modality].classes) if self.label_map else None
        return [
            assign_patient_id(
                replace(
                    create_file_case(Path(entry["image"])),
                    label=Path(entry["label"]),
                    label_map=label_map,
                    overrides=overrides,
                )
            )
            for entry in (*self.listed_train, *self.listed_validation)
        ], "listed scans"

    @property
    def data_source(self) -> str:
        """The description of the data that accompanies each score."""
        return self.cases_and_source[1]

    @cached_property
    def subsets(self) -> dict[str, list[Case]]:
        """The cases of each of `SUBSETS`."""
        cases = self.cases_and_source[0]
        if self.listed_train:
            training_cases = cases[: len(self.listed_train)]
            split = {case.patient: "validation" for case in cases} | {case.patient: "train" for case in training_cases}
        else:
            uses_explicit_split = self.split or self.fold is None
            split = split_patients(
                (case.patient for case in cases),
                read_explicit_split(self.dataset_dir, self.split, self.fold) if uses_explicit_split else None,
                self.fold,
                self.folds,
                self.validation_fraction,
                {case.patient: role for case in cases if (role := self.history.get_role(case))},
            )
        return {subset: [case for case in cases if split[case.patient] == subset] for subset in SUBSETS}

    @cached_property
    def unlabelled_cases(self) -> list[tuple[Case, str | None]]:
        """For self-training, each with its class. A patient whom any split holds out is skipped."""
        if not (directories := parse_directories(self.unlabelled_dir)):
            return []
        roles = [*self.history.roles.items(), *read_explicit_split(self.unlabelled_dir, None).items()]
        roles += [(entry["case"].patient, subset) for subset in SUBSETS for entry in self.get_data_list(subset)]
        held_out_patients = {patient for patient, role in roles if role != "train"}
        return [entry for directory in directories for entry in find_unlabelled_cases(directory, held_out_patients)]

    @property
    def cases_by_role(self) -> dict[str, list[Case]]:
        """`subsets`, with the unlabelled cases under train."""
        return self.subsets | {"train": self.subsets["train"] + [case for case, _ in self.unlabelled_cases]}

    def get_data_list(self, subset: str) -> list[dict[str, Case]]:
        """Return `subset` as a data set's `data`. Without a source it is empty, so that MONAI can parse the config."""
        if self.dataset_dir is None and not (self.listed_train or self.simulated_patients):
            return []
        return [{"case": case} for case in self.subsets[subset]]

    def get_rank_data_list(self, subset: str) -> list[dict[str, Case]]:
        """Return this rank's shard. It has at least one case, because the other ranks would wait for an idle one."""
        data_list = self.get_data_list(subset)
        return data_list[distributed.get_rank() :: distributed.get_world_size()] or data_list[:1]
