"""A renogram as DICOM objects: a Secondary Capture, a Structured Report (TID 1500) and an Encapsulated PDF."""

import warnings
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import EncapsulatedPDFStorage

from custom_nets import __version__
from custom_nets.analysis.result_types import SIDES
from custom_nets.io.atomic_files import wrap_read_errors
from custom_nets.io.dicom_derived_series import create_series_attributes, read_source_headers
from custom_nets.io.dicom_writer import create_dataset, write_dicom
from custom_nets.nm.renogram import Renogram
from custom_nets.nm.report.planar_table import build_table_rows
from custom_nets.nm.report.summary_document import SummaryDocument

UCUM_UNITS = {"%": "%", "min": "min", "mm": "mm", "ml/min": "mL/min"}


def create_secondary_capture(header: Dataset, rgb: np.ndarray) -> Dataset:
    capture = hd.sc.SCImage.from_ref_dataset(
        header,
        np.ascontiguousarray(rgb),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("R", "F"),
        **create_series_attributes("Renogram summary"),
    )
    capture.BodyPartExamined, capture.BurnedInAnnotation = "ABDOMEN", "YES"
    return capture


def create_structured_report(header: Dataset, renogram: Renogram) -> Dataset:
    """One measurement group for each side. A value's code is its key in `result.json`, and flags are comments."""
    groups = []
    for side in SIDES:
        measurements = []
        for row in build_table_rows(renogram):
            unit = UCUM_UNITS.get(row.title.rpartition(", ")[2].split()[0], "1")
            if (value := getattr(row, side)) is not None:
                concept = Code(row.key, "99KIDNEYSEG", row.title)
                measurements.append(hd.sr.Measurement(concept, round(value, 3), Code(unit, "UCUM", unit)))
        group = hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), f"{side.title()} kidney"),
            finding_sites=[hd.sr.FindingSite(codes.SCT.Kidney, getattr(codes.SCT, side.title()))],
            measurements=measurements,
        )
        group[0].ContentSequence.extend(
            hd.sr.TextContentItem(codes.DCM.Comment, flag.message, "CONTAINS") for flag in renogram.flags
        )
        groups.append(group)
    device = hd.sr.DeviceObserverIdentifyingAttributes(hd.UID(), name="kidneyseg", model_name=__version__)
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=Code("RENAL_NM", "99KIDNEYSEG", "Renal scintigraphy"),
        imaging_measurements=groups,
    )
    return hd.sr.Comprehensive3DSR([header], content[0], **create_series_attributes("Renogram measurements", 1))


def create_encapsulated_pdf(header: Dataset, pdf: bytes) -> Dataset:
    dataset = hd.SOPClass(
        study_instance_uid=header.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid="1.2.840.10008.1.2.1",
        **create_series_attributes("Renogram report", 2),
    )
    dataset.copy_patient_and_study_information(header)
    document = create_dataset(
        ConversionType="WSD",
        AcquisitionDateTime="",
        BurnedInAnnotation="YES",
        DocumentTitle="Renogram report",
        ConceptNameCodeSequence=[],
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocument=pdf + b"\0" * (len(pdf) % 2),
        EncapsulatedDocumentLength=len(pdf),
    )
    dataset.update(document)
    return dataset


def write_dicom_exports(directory: Path, document: SummaryDocument) -> None:
    source = document.study.sources[0]
    rgb, pdf = document.render_image(), document.render_pdf()
    with wrap_read_errors(source, "the source of DICOM results"), warnings.catch_warnings(action="ignore"):
        (header,) = read_source_headers((source,))
        datasets = {
            "summary.dcm": create_secondary_capture(header, rgb),
            "measurements.dcm": create_structured_report(header, document.renogram),
            "report.dcm": create_encapsulated_pdf(header, pdf),
        }
        for name, dataset in datasets.items():
            write_dicom(directory / name, dataset)
