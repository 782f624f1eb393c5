"""Exports of a CT's result for other programs."""

import warnings
from pathlib import Path

import numpy as np

from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.measurements.kidney_components import build_structures
from custom_nets.ct.measurements.measure import CTMeasurements
from custom_nets.ct.surface_mesh import write_surface
from custom_nets.io.atomic_files import wrap_read_errors
from custom_nets.io.nifti import create_header, write_nifti_mask
from custom_nets.io.raster_images import PALETTE
from custom_nets.io.slicer_segmentation import Segment, write_segments

DICOM_FILES = ("segmentation.dcm", "measurements.dcm", "structures.dcm")
MESH_DIRECTORY = "meshes"
SEG_NRRD_NAME = "segmentation.seg.nrrd"
UNIFORM_MASK_NAME = "mask_uniform.nii.gz"


def write_ct_dicom(
    directory: Path, scan: CTScan, mask: np.ndarray, measurements: CTMeasurements, is_manual: bool
) -> None:
    from custom_nets.ct.report.dicom_rtstruct import write_structure_set
    from custom_nets.ct.report.dicom_seg import write_segmentation
    from custom_nets.ct.report.dicom_sr import write_measurement_report
    from custom_nets.io.dicom_derived_series import read_source_headers

    seg_path, sr_path, rtstruct_path = (directory / name for name in DICOM_FILES)
    with warnings.catch_warnings(action="ignore"):
        with wrap_read_errors(scan.sources[0], "the source of DICOM results"):
            headers = read_source_headers(scan.sources)
        write_segmentation(seg_path, scan, headers, mask, is_manual)
        write_measurement_report(sr_path, headers, measurements)
        write_structure_set(rtstruct_path, scan, headers, build_structures(scan, mask), is_manual)


def write_meshes(directory: Path, scan: CTScan, mask: np.ndarray) -> list[str]:
    """Return the names of the files."""
    meshes = {
        f"{structure.name.lower().replace(' ', '_')}.stl": structure for structure in build_structures(scan, mask)
    }
    for name, structure in meshes.items():
        write_surface(directory / MESH_DIRECTORY / name, structure, scan.grid)
    return sorted(meshes)


def write_seg_nrrd(directory: Path, scan: CTScan, mask: np.ndarray) -> None:
    """Write a segment for each kidney's parenchyma and each lesion."""
    structures = build_structures(scan, mask)
    label_map, segments = np.zeros(mask.shape, np.min_scalar_type(len(structures)), order="F"), []
    for label_value, structure in enumerate(structures, start=1):
        segments.append(Segment(name=structure.name, label_value=label_value, colour=PALETTE[structure.label]))
        for box, inside in structure.components:
            label_map[box][inside] = label_value
    write_segments(directory / SEG_NRRD_NAME, *scan.grid.resample_evenly(label_map), segments)


def write_uniform_mask(directory: Path, scan: CTScan, mask: np.ndarray) -> None:
    """Write the mask of an uneven series at a uniform step, so that its affine gives each voxel's true position."""
    resampled, affine = scan.grid.resample_evenly(mask)
    write_nifti_mask(directory / UNIFORM_MASK_NAME, resampled, create_header(affine))
