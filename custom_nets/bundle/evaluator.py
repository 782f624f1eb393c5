"""The `evaluator` of `inference.json`: MONAI's engine, which also writes each case's result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
from monai.engines import IterationEvents, SupervisedEvaluator
from monai.handlers import CheckpointLoader
from monai.transforms import Compose, SaveImaged
from torch.utils.data import DataLoader

from custom_nets.bundle.config_generation import NETWORK_LOADER_TARGET
from custom_nets.bundle.image_saver import MaskSaver
from custom_nets.bundle.input_cases import CASE_KEY, CaseFinder, DataItem
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import get_weights_path
from custom_nets.bundle.workflow_context import Invocation
from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum
from custom_nets.jobs.cohort import OutcomeCallback, run_cohort
from custom_nets.jobs.job_options import PROBABILITIES_EXPORT, Job
from custom_nets.jobs.workers import CaseError, try_process_case
from custom_nets.modality_interface import Scan, Segmentation
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nets.weights import load_weights
from custom_nets.results.store import ResultStore
from custom_nets.transforms.pipeline import Pipeline, create_segmentation


@dataclass(frozen=True, kw_only=True)
class LoadedCase(Case):
    """A case whose scan the data loader has read. Stored overrides that differ make `read` read it again."""

    scan: Scan = field(compare=False)
    scan_overrides: CaseOverrides

    def read(self) -> Scan:
        return self.scan if self.overrides == self.scan_overrides else super().read()


class EvaluatorModel(Model):
    """A bundle with the evaluator's pipeline, and with the weights of a `CheckpointLoader` if there is one."""

    def __init__(self, config: dict[str, Any], pipeline: Pipeline, checkpoint: Path | None) -> None:
        super().__init__(config["bundle_root"], config)
        self.pipeline, self.checkpoint = pipeline, checkpoint
        self.current_output: DataItem = {}
        if config["network_def"]["_target_"] != NETWORK_LOADER_TARGET:
            load_weights(pipeline.network, get_weights_path(self.root))

    @cached_property
    def identity(self) -> dict[str, Any]:
        identity = super().identity
        if not self.checkpoint or (checksum := compute_checksum([self.checkpoint])) == identity["sha256"]:
            return identity
        return identity | {"name": self.checkpoint.name, "sha256": checksum, "trained_on": "unknown data"}

    def segment_scan(self, scan: Scan) -> Segmentation:
        if self.current_output.get("scan") is scan:
            return create_segmentation(self.current_output)
        return super().segment_scan(scan)


class CohortEvaluator(SupervisedEvaluator):
    """Runs a `Pipeline` on each item of the data loader, and saves its result as `kidneyseg segment` does.

    As in MONAI, `state.batch` and `state.output` are lists with one dictionary per scan. In an output, `pred` and
    `label` are (1, ...) class indices on the scan's grid. A failed case is reported, and the others continue.
    `engine_options` go to `SupervisedEvaluator`.
    """

    def __init__(
        self,
        *,
        invocation: Invocation | None,
        val_data_loader: DataLoader,
        postprocessing: Compose,
        case_finder: CaseFinder,
        output_dir: str,
        overwrite: bool = False,
        probabilities: bool = False,
        shard: str | None = None,
        val_handlers: Sequence[Any] = (),
        **engine_options: Any,
    ) -> None:
        if engine_options.get("amp"):
            raise InputError("evaluator::amp would have no effect. Set the top-level key amp, which the inferer reads.")
        super().__init__(val_data_loader=val_data_loader, val_handlers=val_handlers, decollate=False, **engine_options)
        val_data_loader.collate_fn = list  # Scans differ in shape, so they cannot be stacked.
        self.invocation, self.loader, self.handlers = invocation, val_data_loader, val_handlers
        self.dataset: Any = val_data_loader.dataset
        preprocessing = cast(Any, self.dataset).transform
        steps = [MaskSaver(step) if isinstance(step, SaveImaged) else step for step in postprocessing.transforms]
        self.has_saver = any(isinstance(step, MaskSaver) for step in steps)
        self.pipeline = Pipeline(self.network, preprocessing, self.inferer, Compose(steps), self.state.device)
        self.case_finder, self.output_dir, self.shard = case_finder, output_dir, shard
        self.overwrite, self.exports = overwrite, (PROBABILITIES_EXPORT,) if probabilities else ()

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        config, data = Invocation.require(self.invocation).config, self.dataset.data
        if not (items := self.case_finder.resolve_items(data)):
            raise InputError("Pass --dataset_dir with the scan, or the directory of scans, to segment.")
        checkpoints = [Path(handler.load_path) for handler in self.handlers if isinstance(handler, CheckpointLoader)]
        self.model = EvaluatorModel(config, self.pipeline, checkpoints[-1] if checkpoints else None)
        job = Job(
            store=ResultStore(Path(str(self.output_dir))),
            get_model=self.model.require_modality,
            bundles=(str(self.model.root.resolve()),),
            exports=self.exports,
            overwrite=self.overwrite,
        )
        self.items = {get_input_key(item["image"]): item for item in items}
        try:
            run_cohort([item["image"] for item in items], job, self.shard, case_loop=self.process_cases)
        finally:
            self.dataset.data = data

    def process_cases(self, cases: Sequence[Case], job: Job, _: int | None, report: OutcomeCallback) -> None:
        """Run the engine on `cases`, and pass each outcome to `report`.

        Unless a handler, saver or metric expects every case, the engine skips those that have a result. They take the
        command line's path afterwards, as do those that failed to load, which that path reports.
        """
        self.job, self.pending_cases, self.report = job, {case.name: case for case in cases}, report
        needs_every_case = self.overwrite or self.handlers or self.has_saver or self.state.key_metric_name
        data = [
            self.items[get_input_key(case)] | {"image": case, CASE_KEY: case}
            for case in cases
            if needs_every_case or not job.store.has_result(case.name)
        ]
        if data:
            set_data: Callable = getattr(self.dataset, "set_data", lambda data: setattr(self.dataset, "data", data))
            set_data(data)  # A CacheDataset has this method, which refills its cache.
            self.data_loader, self.state.epoch_length = iterate_valid_batches(self.loader), None
            super().run()
        for case in list(self.pending_cases.values()):
            self.save_result(case)

    def _iteration(self, engine: SupervisedEvaluator, batchdata: Any) -> Any:
        outputs = [self.try_segment_item(item) for item in batchdata]
        self.state.batch = [item for item, output in zip(batchdata, outputs, strict=True) if output]
        self.state.output = [output for output in outputs if output]
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        for output in self.state.output:
            case, self.model.current_output = output[CASE_KEY], output
            attributes = {attribute.name: getattr(case, attribute.name) for attribute in fields(case)}
            self.save_result(LoadedCase(**attributes, scan=output["scan"], scan_overrides=case.overrides))
        return self.state.output

    def try_segment_item(self, item: DataItem) -> DataItem | None:
        """Report a segmentation error and return None. An invalid label stops the run, as it would bias metrics."""
        try:
            output = self.pipeline.segment_preprocessed(item)
        except Exception as error:
            self.pending_cases.pop(item[CASE_KEY].name)
            message = str(error) if isinstance(error, InputError) else f"An unexpected error: {error!r}"
            self.report(item[CASE_KEY], CaseError(message, self.job.store.has_result(item[CASE_KEY].name)))
            return None
        case, output["pred"] = item[CASE_KEY], torch.as_tensor(output["pred"])
        return output | {"label": torch.tensor(case.read_label(item["scan"]).copy())[None] if case.label else None}

    def save_result(self, case: Case) -> None:
        self.pending_cases.pop(case.name, None)
        self.report(case, try_process_case(case, self.job))


def get_input_key(case: Case) -> tuple[Any, ...]:
    """Identify `case` independently of its name, which the result store may change."""
    return case.files, case.part


def iterate_valid_batches(loader: DataLoader) -> Iterator[list[DataItem]]:
    """Yield the batches of `loader`, except those whose loading raises an error."""
    batches = iter(loader)
    for _ in range(len(loader)):
        try:
            batch = next(batches)
        except Exception:
            continue
        yield batch
