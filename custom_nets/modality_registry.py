"""The modalities, by name."""

from dataclasses import dataclass

from custom_nets.ct.modality import CT
from custom_nets.modality_interface import Analysis, Modality, Scan
from custom_nets.nm.io.overrides import PlanarOverrides
from custom_nets.nm.modality import SCINTIGRAPHY
from custom_nets.results.case_result import CaseResult

MODALITIES: dict[str, Modality] = {modality.name: modality for modality in (SCINTIGRAPHY, CT)}


@dataclass(frozen=True, kw_only=True)
class CaseOverrides(PlanarOverrides):
    """The overrides of all modalities, because they are parsed before the modality of a case is known.

    It inherits from the overrides type of each modality that has its own.
    """


def get_modality(scan: Scan) -> Modality:
    return MODALITIES[scan.modality]


def get_result_analysis(result: CaseResult) -> Analysis:
    return MODALITIES[result.modality].analyses[result.settings.analysis]
