"""Quality control metadata of a segmentation. The mask cannot hold it, so it is stored beside the mask."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

REASON_MESSAGES = {
    "low_confidence": "The network's confidence is low.",
    "too_large": "It fills over half of the body's cross-section.",
    "implausible_shape": "It is too small or too flat for a kidney.",
    "isolated_mass": "It is a mass without parenchyma, as a bladder or a gallbladder would be.",
    "high_attenuation": "It is far denser than the kidney, as bone or opacified bowel is.",
    "extrarenal": "It lies apart from the kidneys, and is shorter or less confident than they are.",
    "flat": "It is flat, as the last slice of a pole is.",
    "fluid_attenuation": "It is homogeneous and has the attenuation of fluid, so it counts as a cyst.",
    "excreted_contrast": "It has the attenuation of excreted contrast.",
    "isodense": "It is not clearly darker than the unenhanced parenchyma.",
    "too_small": "It is too small to characterise.",
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A component of the network's output that post-processing rejected."""

    kind: str
    """Kidney, tumour or cyst."""
    reason_code: str
    doubt: str
    """The reason as a sentence, for display only."""
    volume_ml: float | None
    """None on a single slice."""
    voxel: tuple[int, ...]
    """A voxel near its centre, on the scan's grid."""


@dataclass(frozen=True)
class QCMetadata:
    candidates: tuple[Candidate, ...] = ()
    view_dice: float | None = None
    """Between the kidneys of the mask and those of the coarse pass."""

    @classmethod
    def from_result(cls, result: dict[str, Any], edited: bool) -> Self:
        """`view_dice` does not apply to an `edited` mask."""
        candidates = msgspec.convert(result.get("candidates", ()), tuple[Candidate, ...])
        return cls(candidates, None if edited else result.get("view_dice"))
