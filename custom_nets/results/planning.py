"""`plan_case` decides what a request does to a case directory. Nothing here reads or writes a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from custom_nets.results.case_result import SEGMENT_ANALYSIS, ScanInput, Settings, Weights
from custom_nets.results.stored_case import StoredCase

MASK_STAGES = frozenset({"reading", "segmentation"})
"""The stages whose output determines an automatic mask."""


@dataclass(frozen=True, kw_only=True)
class CaseRequest:
    """Everything that determines the result of a case."""

    name: str
    case_id: str
    input: ScanInput
    settings: Settings
    weights: Weights | None
    """None if the request supplies a mask."""
    algorithm_versions: Mapping[str, int]
    mask_files: Mapping[str, str] = field(default_factory=dict)
    """The checksums of the mask files in the case directory that kidneyseg did not write, by name."""
    identifiers: bool = False
    overwrite: bool = False

    def list_unused_masks(self, used_sha256: str | None) -> tuple[str, ...]:
        """Return the names in `mask_files`, except for copies of the `--mask` file with `used_sha256`."""
        return tuple(name for name, checksum in self.mask_files.items() if checksum != used_sha256)


@dataclass(frozen=True)
class Skip:
    """The stored result answers the request."""


@dataclass(frozen=True)
class Remeasure:
    """Keep the stored mask and review, and compute everything else again."""


@dataclass(frozen=True)
class Segment:
    """Replace the mask by the network's, or by the mask that the request supplies."""

    is_upgrade: bool = False
    """Whether a newer release or newer shipped weights replace the stored result."""


@dataclass(frozen=True)
class Conflict:
    """The request would replace a result that the user may still need."""

    reason: Literal["other_scan", "other_weights", "other_analysis"]


type Plan = Skip | Remeasure | Segment | Conflict


def plan_case(stored: StoredCase | None, request: CaseRequest) -> Plan:
    if stored is None or request.overwrite:
        return Segment()
    result = stored.result
    if request.case_id != result.case_id:
        return Conflict("other_scan")
    if result.settings.analysis not in (SEGMENT_ANALYSIS, request.settings.analysis):
        return Conflict("other_analysis")
    if not keeps_user_mask(stored, request) and (plan := plan_segmentation(stored, request)):
        return plan
    return Skip() if is_up_to_date(stored, request) else Remeasure()


def keeps_user_mask(stored: StoredCase, request: CaseRequest) -> bool:
    """A user's mask outlasts new weights and releases. Only another `--mask` replaces it."""
    return stored.has_user_mask and request.settings.mask_sha256 in (None, stored.result.settings.mask_sha256)


def plan_segmentation(stored: StoredCase, request: CaseRequest) -> Segment | Conflict | None:
    """Return None if the stored automatic mask is the one that `request` would produce."""
    result, previous, requested = stored.result, stored.result.weights, request.weights
    if previous is None or requested is None:
        return Segment()
    is_outdated = not MASK_STAGES.isdisjoint(result.list_outdated_stages(request.algorithm_versions))
    if previous.sha256 != requested.sha256:
        are_both_shipped = not (previous.bundles or requested.bundles)
        is_upgrade = previous.name == requested.name and (is_outdated or are_both_shipped)
        return Segment(is_upgrade=True) if is_upgrade else Conflict("other_weights")
    if (
        is_outdated
        or stored.mask_sha256 is None
        or previous.config_sha256 != requested.config_sha256
        or result.input.sha256 != request.input.sha256
        or result.settings.overrides != request.settings.overrides
    ):
        return Segment(is_upgrade=is_outdated)
    return None


def is_up_to_date(stored: StoredCase, request: CaseRequest) -> bool:
    result, settings = stored.result, request.settings
    return (
        stored.has_all_files
        and not stored.is_mask_changed
        and not result.list_outdated_stages(request.algorithm_versions)
        and result.case == request.name
        and result.input.sha256 == request.input.sha256
        and result.settings.analysis == settings.analysis
        and result.settings.overrides == settings.overrides
        and set(result.settings.exports) >= set(settings.exports)
        and result.mask.others == request.list_unused_masks(result.settings.mask_sha256)
        and (result.identifiers is not None) == request.identifiers
    )
