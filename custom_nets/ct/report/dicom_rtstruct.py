"""Contours as a DICOM RT Structure Set."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path

import contourpy
import numpy as np
from highdicom.base import SOPClass
from pydicom.dataset import Dataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage
from scipy.spatial import KDTree

from custom_nets import __version__
from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.surface_mesh import RAS_TO_LPS, Structure
from custom_nets.io.dicom_derived_series import create_series_attributes
from custom_nets.io.dicom_writer import create_dataset, write_dicom
from custom_nets.io.raster_images import PALETTE

STUDY_SOP_CLASS = "1.2.840.10008.3.1.2.3.1"
INTERPRETED_TYPES = {1: "ORGAN", 2: "GTV", 3: ""}


def trace_polygons(region: np.ndarray) -> Iterator[np.ndarray]:
    """(points, 2) indices of each component of a plane, half way between the pixels inside and outside.

    A hole joins the outer contour by a keyhole, a channel of zero width.
    """
    traced = contourpy.contour_generator(z=np.pad(region, 1).T, fill_type="OuterOffset").filled(0.5, 2)
    for points, offsets in zip(*traced, strict=True):
        outer, *holes = (ring[:-1] for ring in np.split(points - 1, offsets[1:-1]))
        for hole in holes:
            distances, nearest = KDTree(outer).query(hole)
            start, junction = distances.argmin(), nearest[distances.argmin()]
            outer = np.concatenate([outer[: junction + 1], hole[start:], hole[: start + 1], outer[junction:]])
        yield outer


def build_contours(structure: Structure, scan: CTScan, images: list[Dataset]) -> Iterator[Dataset]:
    for box, inside in structure.components:
        for index, plane in enumerate(np.moveaxis(inside, 2, 0), start=box[2].start):
            for polygon in trace_polygons(plane):
                voxels = np.column_stack([polygon + [box[0].start, box[1].start], np.full(len(polygon), index)])
                yield create_dataset(
                    ContourImageSequence=[images[index]],
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(polygon),
                    ContourData=(scan.grid.to_world_mm(voxels) * RAS_TO_LPS).round(2).ravel().tolist(),
                )


def write_structure_set(
    path: Path, scan: CTScan, headers: list[Dataset], structures: Sequence[Structure], is_manual: bool
) -> None:
    first, frame_uid = headers[0], headers[0].FrameOfReferenceUID
    dataset = SOPClass(
        study_instance_uid=first.StudyInstanceUID,
        sop_class_uid=RTStructureSetStorage,
        modality="RTSTRUCT",
        transfer_syntax_uid=ImplicitVRLittleEndian,  # An explicit length could not hold a long contour.
        software_versions=__version__,
        **create_series_attributes("Kidney contours", 2),
    )
    dataset.copy_patient_and_study_information(first)
    images = [
        create_dataset(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID)
        for header in headers
    ]
    if scan.source_frames:
        images = [copy.deepcopy(images[source_index]) for source_index, _ in scan.source_frames]
        for image, (_, frame_index) in zip(images, scan.source_frames, strict=True):
            image.ReferencedFrameNumber = frame_index + 1
    series = create_dataset(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=images)
    study = create_dataset(
        ReferencedSOPClassUID=STUDY_SOP_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    dataset.update(
        create_dataset(
            OperatorsName="",
            FrameOfReferenceUID=frame_uid,
            PositionReferenceIndicator="",
            StructureSetLabel="kidneyseg",
            StructureSetDate=dataset.InstanceCreationDate,
            StructureSetTime=dataset.InstanceCreationTime,
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[
                create_dataset(FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[study])
            ],
            StructureSetROISequence=[],
            ROIContourSequence=[],
            RTROIObservationsSequence=[],
        )
    )
    # The standard requires at least one structure, but it may be without contours.
    for number, structure in enumerate(structures or [Structure("Kidney", 1, [])], start=1):
        dataset.StructureSetROISequence.append(
            create_dataset(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame_uid,
                ROIName=structure.name,
                ROIGenerationAlgorithm="SEMIAUTOMATIC" if is_manual else "AUTOMATIC",
            )
        )
        roi_contour = create_dataset(ReferencedROINumber=number, ROIDisplayColor=list(PALETTE[structure.label]))
        if contours := list(build_contours(structure, scan, images)):
            roi_contour.ContourSequence = contours
        dataset.ROIContourSequence.append(roi_contour)
        dataset.RTROIObservationsSequence.append(
            create_dataset(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=INTERPRETED_TYPES[structure.label],
                ROIInterpreter="",
            )
        )
    write_dicom(path, dataset)
