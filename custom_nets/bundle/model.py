"""A bundle as a model that segments scans."""

import copy
import hashlib
import json
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from custom_nets.bundle.config_generation import CODE_KEY, NETWORK_LOADER_TARGET
from custom_nets.bundle.config_references import find_dependencies
from custom_nets.bundle.migrations.apply import read_config
from custom_nets.bundle.paths import find_bundle, get_weights_path, read_metadata
from custom_nets.cases.case import Case
from custom_nets.cases.provenance import Provenance
from custom_nets.cases.splits import read_split
from custom_nets.cases.training_history import SPLIT_NAME, TrainingHistory
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.modality_interface import Modality, Scan, Segmentation

if TYPE_CHECKING:
    from custom_nets.transforms import Pipeline

# The keys that select inputs, outputs and resources. They do not affect a mask.
RUNTIME_KEYS = {
    "bundle_root",
    "dataset_dir",
    "datalist",
    "label_map",
    "dataloader",
    "output_dir",
    "cases",
    "view",
    "orientation",
    "frame_durations",
    "overwrite",
    "probabilities",
    "shard",
    "workers",
    "device",
    "_meta_",
}


class Model:
    """`settings` override the bundle's `inference.json`. MONAI is imported on first use."""

    def __init__(self, bundle: str | Path, settings: dict[str, Any] | None = None) -> None:
        self.root = find_bundle(bundle)
        self.config = read_config(self.root / "configs", "inference") | (settings or {})
        self.metadata = read_metadata(self.root)
        self.before_loading: Callable[[], Any] | None = None

    @cached_property
    def identity(self) -> dict[str, Any]:
        method = {key: value for key, value in self.config.items() if key not in RUNTIME_KEYS}
        if isinstance(dataset := method.get("dataset"), dict):
            method["dataset"] = dataset | {"data": None}
        return {
            "name": self.metadata["name"],
            "sha256": compute_checksum([get_weights_path(self.root)]),
            "config_sha256": hashlib.sha256(json.dumps(method, sort_keys=True, default=str).encode()).hexdigest(),
            "trained_on": self.history.provenance.description,
        }

    @cached_property
    def history(self) -> TrainingHistory:
        return TrainingHistory.from_bundle(self.root, Provenance.from_metadata(self.metadata))

    def is_seen(self, case: Case) -> bool | None:
        return self.history.is_seen(case)

    def get_seen_in_training(self, cases: Iterable[Case]) -> dict[str, bool | None]:
        """Return `Weights.seen_in_training` for `cases`, by patient."""
        return {case.patient: self.is_seen(case) for case in cases}

    def describe_runtime(self) -> dict[str, str]:
        """Return the device and the precision that `segment_scan` uses."""
        from custom_nets.nets.optimized.precision import get_autocast_dtype

        device, inferer = self.pipeline.device, self.pipeline.inferer
        uses_autocast = getattr(inferer, "amp", False) and not getattr(inferer, "exact", False)
        precision = str(get_autocast_dtype(device)).removeprefix("torch.") if uses_autocast else "float32"
        return {"device": device.type, "precision": precision}

    @cached_property
    def pipeline(self) -> Pipeline:
        from monai.bundle import ConfigParser

        from custom_nets.nets.weights import load_weights

        # A packed bundle's own code stays unused: this release is already imported.
        config: dict[str, Any] = copy.deepcopy(self.config) | {"bundle_root": str(self.root.resolve()), CODE_KEY: None}
        if config["network_def"]["_target_"] == NETWORK_LOADER_TARGET:  # Any network gets its weights below.
            config["network_def"]["bundle_root"] = None
        pipeline = ConfigParser(config).get_parsed_content("pipeline")
        load_weights(pipeline.network, get_weights_path(self.root))
        return pipeline

    def load(self) -> None:
        if self.before_loading:
            self.before_loading()
        _ = self.pipeline

    def predict_mask(self, scan: Scan) -> np.ndarray:
        return self.pipeline.predict_mask(scan)

    def segment_scan(self, scan: Scan) -> Segmentation:
        return self.pipeline.segment_scan(scan)

    def require_modality(self, modality: Modality) -> Model:
        if modality.name != self.config["modality"]:
            raise InputError(
                f"The bundle {self.root} is for {self.config['modality'].upper()}, and this is {modality.name.upper()}."
            )
        return self


class Ensemble(Model):
    """The mean logits of several bundles, which must prepare a scan and make its mask in the same way."""

    def __init__(self, bundles: Sequence[str | Path], settings: dict[str, Any] | None = None) -> None:
        super().__init__(bundles[0], settings)
        self.members = sorted(
            (Model(bundle, settings) for bundle in bundles), key=lambda model: model.identity["sha256"]
        )
        for member in self.members:
            steps = find_dependencies({"modality", "preprocessing", "inferer", "postprocessing"}, member.config)
            if differing := sorted(key for key in steps if member.config[key] != self.config.get(key)):
                raise InputError(
                    f"{self.root} and {member.root} differ in {differing[0]}, so they cannot form an ensemble."
                )

    @cached_property
    def identity(self) -> dict[str, Any]:
        identities = [member.identity for member in self.members]
        joined = {key: " + ".join(dict.fromkeys(identity[key] for identity in identities)) for key in identities[0]}
        digests = {key: hashlib.sha256(text.encode()).hexdigest() for key, text in joined.items() if "sha256" in key}
        return joined | digests

    def is_seen(self, case: Case) -> bool | None:
        answers = {member.is_seen(case) for member in self.members}
        return next(answer for answer in (True, None, False) if answer in answers)

    @cached_property
    def pipeline(self) -> Pipeline:
        from custom_nets.nets.ensemble import MeanLogits

        pipeline = copy.copy(self.members[0].pipeline)
        pipeline.network = MeanLogits([member.pipeline.network for member in self.members])
        return pipeline


def read_training_history(weights: str | None, resume: str | None) -> TrainingHistory:
    """Return the history of the bundle `weights`. A resumed run has its own split as its history."""
    if resume is not None:
        return TrainingHistory(roles=read_split(path) if (path := Path(str(resume)) / SPLIT_NAME).exists() else {})
    return TrainingHistory() if weights is None else Model(str(weights)).history


def create_model(bundles: Sequence[str | Path], settings: dict[str, Any]) -> Model:
    return Model(bundles[0], settings) if len(bundles) == 1 else Ensemble(bundles, settings)


@dataclass
class ModelProvider:
    """The model for each modality: the given bundles, or else the shipped one. A worker process loads each once."""

    bundles: Sequence[str]
    settings: dict[str, Any]
    before_loading: Callable[[], Any] | None = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    cache: ClassVar[dict[tuple[str, ...], Model]] = {}

    def __post_init__(self) -> None:
        if self.bundles:  # A bad name fails before any case does.
            self.get_model(self.bundles)

    def __call__(self, modality: Modality) -> Model:
        return self.get_model(self.bundles or [modality.default_bundle]).require_modality(modality)

    def get_model(self, names: Sequence[str]) -> Model:
        if (key := (self.token, *names)) not in self.cache:
            for stale_key in [cached_key for cached_key in self.cache if cached_key[0] != self.token]:
                del self.cache[stale_key]
            self.cache[key] = create_model(names, self.settings)
            self.cache[key].before_loading = self.before_loading
        return self.cache[key]

    @property
    def paths(self) -> tuple[str, ...]:
        """The bundles as a result records them."""
        return tuple(str(Path(name).resolve()) if Path(name).is_dir() else name for name in self.bundles)
