"""The options that apply to every case of a command."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from custom_nets.cases.case import Case
from custom_nets.modality_interface import Modality, Scan, Segmentation
from custom_nets.results.case_result import SEGMENT_ANALYSIS
from custom_nets.results.store import ResultStore

PROBABILITIES_EXPORT = "probabilities"


class Model(Protocol):
    """A bundle that loads its network on first use."""

    @property
    def identity(self) -> dict[str, Any]: ...

    def get_seen_in_training(self, cases: Iterable[Case]) -> dict[str, bool | None]: ...

    def describe_runtime(self) -> dict[str, str]: ...

    def load(self) -> None: ...

    def segment_scan(self, scan: Scan) -> Segmentation: ...


@dataclass(frozen=True, kw_only=True)
class Job:
    store: ResultStore
    get_model: Callable[[Modality], Model]
    bundles: tuple[str, ...] = ()
    """The bundles behind `get_model`. Empty for the shipped ones."""
    analysis: str = SEGMENT_ANALYSIS
    mask: Path | None = None
    """A user-supplied mask, in place of the model's."""
    exports: tuple[str, ...] = ()
    """The names of the optional outputs: `PROBABILITIES_EXPORT`, or a key of the analysis's exporters."""
    identifiers: bool = False
    overwrite: bool = False
    reset_overrides: bool = False
    """Whether to discard the overrides that earlier runs and reviews stored."""
    warnings: tuple[str, ...] = ()
    """About the inputs as a whole, for `index.html`."""
