"""A CT's measurements as a DICOM Structured Report (TID 1500)."""

from collections.abc import Iterator
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from custom_nets import __version__
from custom_nets.ct.measurements.lesions import Lesion
from custom_nets.ct.measurements.measure import CTMeasurements
from custom_nets.ct.report.dicom_seg import FINDINGS
from custom_nets.io.dicom_derived_series import create_series_attributes
from custom_nets.io.dicom_writer import write_dicom

PRIVATE_CODING_SCHEME = "99KIDNEYSEG"
MM, ML, HU = Code("mm", "UCUM", "mm"), Code("ml", "UCUM", "ml"), Code("[hnsf'U]", "UCUM", "Hounsfield unit")
PERCENT, POINTS = Code("%", "UCUM", "%"), Code("{score}", "UCUM", "score")
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
Value = tuple[Code, float | None, Code]


def create_private_code(value: str, meaning: str) -> Code:
    """For a concept that has no standard code."""
    return Code(value, PRIVATE_CODING_SCHEME, meaning)


def list_lesion_values(lesion: Lesion) -> list[Value]:
    return [
        (codes.SCT.Volume, lesion.volume_ml, ML),
        (codes.SCT.LongAxis, lesion.axial_diameter_mm, MM),
        (create_private_code("DIAMETER_3D", "Longest diameter in any direction"), lesion.longest_diameter_mm, MM),
        (create_private_code("MEAN_HU", "Mean attenuation"), lesion.mean_hu, HU),
        (create_private_code("SD_HU", "Standard deviation of attenuation"), lesion.sd_hu, HU),
        (create_private_code("EXOPHYTIC", "Fraction outside the kidney"), lesion.exophytic_percent, PERCENT),
        (create_private_code("TO_SINUS", "Distance to the renal sinus"), lesion.sinus_distance_mm, MM),
        (create_private_code("POSITION", "Position from lower to upper pole"), lesion.position_percent, PERCENT),
        (
            create_private_code("RENAL", "Estimated R.E.N.A.L. score"),
            lesion.renal_score.total if lesion.renal_score else None,
            POINTS,
        ),
    ]


def iterate_findings(measurements: CTMeasurements) -> Iterator[tuple[str, int, str | None, list[Value]]]:
    """Yield the tracking identifier, class, side and values of each measurement group."""
    yield "Both kidneys", 1, None, [(codes.SCT.Volume, measurements.both_kidneys_ml, ML)]
    for side, kidney in measurements.kidneys.items():
        values: list[Value] = [
            (codes.SCT.Volume, getattr(measurements.volume_ml, f"{side}_kidney", None), ML),
            (create_private_code("PARENCHYMA", "Parenchymal volume"), kidney.parenchyma_ml, ML),
            (create_private_code("SHARE", "Fraction of all parenchyma"), kidney.share_percent, PERCENT),
            (codes.SCT.Length, kidney.length_mm, MM),
            (create_private_code("MEAN_HU", "Mean attenuation"), kidney.mean_hu, HU),
        ]
        yield f"{side.title()} kidney", 1, side, values
    for kind, label, lesions in (("Tumour", 2, measurements.tumours), ("Cyst", 3, measurements.cysts)):
        for number, lesion in enumerate(lesions, start=1):
            yield lesion.lesion_id or f"{kind} {number}", label, lesion.side, list_lesion_values(lesion)


def write_measurement_report(path: Path, headers: list[Dataset], measurements: CTMeasurements) -> None:
    """One group for each kidney, tumour and cyst. The flags are comments in the first group."""
    groups = [
        hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), name),
            finding_type=FINDINGS[label][2],
            finding_sites=[hd.sr.FindingSite(codes.SCT.Kidney, SIDES.get(side or ""))],
            measurements=[
                hd.sr.Measurement(concept, float(np.round(value, 2)), unit)
                for concept, value, unit in values
                if value is not None
            ],
        )
        for name, label, side, values in iterate_findings(measurements)
    ]
    for flag in measurements.flags:
        groups[0][0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, flag.message, "CONTAINS"))
    device = hd.sr.DeviceObserverIdentifyingAttributes(hd.UID(), name="kidneyseg", model_name=__version__)
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=groups,
    )
    report = hd.sr.Comprehensive3DSR(headers, content[0], **create_series_attributes("Kidney measurements", 1))
    write_dicom(path, report)
