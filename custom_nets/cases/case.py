"""One scan among the user's files, before it is read."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from custom_nets.errors import InputError
from custom_nets.io.label_map import LabelMap
from custom_nets.io.raster_images import is_raster_image
from custom_nets.modality_interface import Analysis, Modality, Scan
from custom_nets.modality_registry import MODALITIES, CaseOverrides

DEFAULT_MODALITY = "ct"


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    files: tuple[Path, ...]
    part: str = ""
    """Distinguishes the cases of a file that holds several scans."""
    overrides: CaseOverrides = field(default_factory=CaseOverrides)
    header_modality: str | None = None
    """The `DicomFile.modality` of a DICOM scan, and None for any other."""
    header_patient: str = ""
    pass_count: int = 1
    """The number of scans in `files`. With several, `overrides.pass_number` selects one."""
    label: Path | None = None
    label_map: LabelMap | None = None

    @property
    def modality(self) -> Modality:
        path, specified = self.files[0], self.overrides.modality
        if self.header_modality in MODALITIES:
            if specified not in (None, self.header_modality):
                raise InputError(
                    f"{path} is {self.header_modality.upper()} by its header, not {str(specified).upper()}."
                )
            return MODALITIES[str(self.header_modality)]
        if self.header_modality == "damaged":
            raise InputError(f"{path} cannot be read as DICOM; it may be cut short or damaged.")
        if self.header_modality:
            raise InputError(f"{path} holds neither CT slices nor an NM acquisition (found: {self.header_modality}).")
        if specified is None and is_raster_image(path):
            raise InputError(f"{path} is a PNG or JPEG image, which records no modality. Pass --modality nm or ct.")
        return MODALITIES[specified or DEFAULT_MODALITY]

    @property
    def patient(self) -> str:
        return self.overrides.patient or self.name

    @property
    def resolved_files(self) -> tuple[str, ...]:
        """The absolute paths, as a result records them."""
        return tuple(str(path.resolve()) for path in self.files)

    def get_analysis(self, name: str) -> Analysis:
        return self.modality.get_analysis(name, self.files[0])

    def read(self) -> Scan:
        return self.modality.reader.read_scan(self.files, self.overrides, bool(self.header_modality))

    def read_label(self, scan: Scan) -> np.ndarray:
        if self.label is None:
            raise InputError(f"The case {self.name} has no mask.")
        return self.modality.masks.read_mask(self.label, scan, self.label_map)
