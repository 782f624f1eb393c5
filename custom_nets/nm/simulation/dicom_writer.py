"""Writing a simulated planar study as an NM DICOM file."""

from itertools import groupby
from typing import Any

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, NuclearMedicineImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from custom_nets.io.dicom_writer import create_dataset
from custom_nets.nm.io.study import PlanarStudy

VIEWS = {
    "posterior": ("399001007", "Posterior projection", [-1, 0, 0, 0, 0, -1], 0),
    "anterior": ("399321004", "Anterior projection", [1, 0, 0, 0, 0, -1], 180),
}
EMPTY_TAGS = ("PatientBirthDate", "PatientSex", "ReferringPhysicianName", "AccessionNumber", "CountsAccumulated")
START_HOUR = 9


def create_code_item(value: str, meaning: str) -> Dataset:
    return create_dataset(CodeValue=value, CodingSchemeDesignator="SCT", CodeMeaning=meaning)


def format_time_of_day(seconds: float) -> str:
    total_s = round(seconds) + START_HOUR * 3600
    return f"{total_s // 3600:02d}{total_s // 60 % 60:02d}{total_s % 60:02d}"


def create_detector_item(view: str) -> Dataset:
    value, meaning, orientation, angle = VIEWS[view]
    return create_dataset(
        CollimatorType="PARA",
        FocalDistance=0,
        StartAngle=angle,
        ImagePositionPatient=[0, 0, 0],
        ImageOrientationPatient=orientation,
        ViewCodeSequence=[create_code_item(value, meaning)],
    )


def create_nm_dataset(study: PlanarStudy, name: str, injected_s: float = 0.0) -> Dataset:
    """The study's frames follow each other without pauses. UIDs follow from the name and the counts."""
    assert study.durations_s is not None and study.pixel_mm is not None
    views = [view_study for view_study in (study, study.opposite) if view_study]
    pixels = np.concatenate([view_study.frames for view_study in views]).astype("<u2")
    count = len(study.frames)
    study_uid, series_uid, instance_uid = (
        generate_uid(entropy_srcs=[name, str(pixels.sum()), level]) for level in "123"
    )
    drug = create_dataset(
        RadionuclideCodeSequence=[create_code_item("72454006", "^99m^Technetium")],
        Radiopharmaceutical=f"Tc-99m {str(study.metadata.tracer).upper()}" if study.metadata.tracer else "",
        RadiopharmaceuticalStartTime=format_time_of_day(injected_s),
    )
    dataset = create_dataset(
        **dict.fromkeys(EMPTY_TAGS),
        SOPClassUID=NuclearMedicineImageStorage,
        SOPInstanceUID=instance_uid,
        StudyInstanceUID=study_uid,
        SeriesInstanceUID=series_uid,
        ImageType=["ORIGINAL", "PRIMARY", "DYNAMIC" if count > 1 else "STATIC", "EMISSION"],
        Modality="NM",
        Manufacturer="kidneyseg simulator",
        PatientName="Simulated^Phantom",
        PatientID=name,
        StudyID="1",
        StudyDate="20000101",
        StudyTime=format_time_of_day(0),
        AcquisitionTime=format_time_of_day(0),
        SeriesNumber=1,
        InstanceNumber=1,
        SeriesDescription="Simulated renal study",
        BodyPartExamined="ABDOMEN",
        PatientOrientationCodeSequence=[],
        PatientGantryRelationshipCodeSequence=[],
        RadiopharmaceuticalInformationSequence=[drug],
        NumberOfEnergyWindows=1,
        EnergyWindowVector=[1] * len(pixels),
        EnergyWindowInformationSequence=[
            create_dataset(
                EnergyWindowRangeSequence=[create_dataset(EnergyWindowLowerLimit=126, EnergyWindowUpperLimit=154)]
            )
        ],
        NumberOfDetectors=len(views),
        DetectorVector=np.repeat(np.arange(len(views)) + 1, count).tolist(),
        DetectorInformationSequence=[create_detector_item(view_study.view) for view_study in views],
        NumberOfFrames=len(pixels),
        Rows=pixels.shape[1],
        Columns=pixels.shape[2],
        PixelSpacing=[format_number_as_ds(float(mm)) for mm in study.pixel_mm],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
        PixelData=pixels.tobytes(),
    )
    dataset.update(create_dataset(**build_timing_tags(study.durations_s, len(views))))
    if study.metadata.furosemide_min is not None:
        furosemide_time = format_time_of_day(injected_s + 60 * study.metadata.furosemide_min)
        dataset.InterventionDrugInformationSequence = [
            create_dataset(InterventionDrugName="Furosemide", InterventionDrugStartTime=furosemide_time)
        ]
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def build_timing_tags(durations_s: np.ndarray, detector_count: int) -> dict[str, Any]:
    vectors = [Tag("EnergyWindowVector"), Tag("DetectorVector")]
    phases = [(round(1000 * duration_s), len(list(frames))) for duration_s, frames in groupby(durations_s)]
    if len(durations_s) == 1:
        return {"FrameIncrementPointer": vectors, "ActualFrameDuration": phases[0][0]}
    return {
        "FrameIncrementPointer": [*vectors, Tag("PhaseVector"), Tag("TimeSliceVector")],
        "NumberOfPhases": len(phases),
        "PhaseVector": [number for number, (_, count) in enumerate(phases, start=1) for _ in range(count)]
        * detector_count,
        "TimeSliceVector": [index + 1 for _, count in phases for index in range(count)] * detector_count,
        "PhaseInformationSequence": [
            create_dataset(
                PhaseDelay=0, ActualFrameDuration=duration_ms, PauseBetweenFrames=0, NumberOfFramesInPhase=count
            )
            for duration_ms, count in phases
        ],
    }
