"""A CT mask as a DICOM Segmentation."""

from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from custom_nets import __version__
from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.surface_mesh import RAS_TO_LPS
from custom_nets.io.atomic_files import wrap_read_errors
from custom_nets.io.dicom_derived_series import create_series_attributes
from custom_nets.io.dicom_writer import write_dicom

FINDINGS = {
    1: ("Kidney", codes.SCT.AnatomicalStructure, codes.SCT.Kidney),
    2: ("Tumour", codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Neoplasm),
    3: ("Cyst", codes.SCT.MorphologicallyAbnormalStructure, Code("367643001", "SCT", "Cyst")),
}


def write_segmentation(path: Path, scan: CTScan, headers: list[Dataset], mask: np.ndarray, is_manual: bool) -> None:
    """The segments are the mask's classes. `headers` are those of `scan.sources`."""
    algorithm = hd.AlgorithmIdentificationSequence("kidneyseg", codes.cid7162.ArtificialIntelligence, __version__)
    segments = [
        hd.seg.SegmentDescription(number, *finding, "SEMIAUTOMATIC" if is_manual else "AUTOMATIC", algorithm)
        for number, finding in FINDINGS.items()
    ]
    frames, sources, plane_positions = np.ascontiguousarray(mask.T), headers, None
    with wrap_read_errors(scan.sources[0], "the source of a Segmentation"):
        if scan.source_frames and len(headers) == 1 and len(frames) == int(headers[0].NumberOfFrames):
            frames = frames[np.argsort([frame_index for _, frame_index in scan.source_frames])]
        elif scan.source_frames:  # highdicom refers only to all frames of one file, so these are given by position.
            origins_mm = scan.grid.to_world_mm(np.arange(len(frames))[:, None] * [0, 0, 1]) * RAS_TO_LPS
            plane_positions = [hd.PlanePositionSequence("PATIENT", origin.round(4).tolist()) for origin in origins_mm]
            sources = headers[:1]
        for header in headers:
            header.SliceThickness = header.get("SliceThickness") or round(float(scan.grid.spacing_mm[2]), 3)
        segmentation = hd.seg.Segmentation(
            sources,
            frames,
            "BINARY",
            segments,
            manufacturer_model_name="kidneyseg",
            software_versions=__version__,
            device_serial_number="1",
            content_label="KIDNEYSEG",
            plane_positions=plane_positions,
            omit_empty_frames=bool(frames.any()),
            **create_series_attributes("Kidneys and tumours"),
        )
    write_dicom(path, segmentation)
