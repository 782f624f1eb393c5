"""The summary of a DICOM header by which files are grouped into scans."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pydicom.dataset import Dataset

from custom_nets.io.dicom import IMAGE_CLASSES, get_tag_number, get_tag_values

SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


@dataclass(frozen=True, kw_only=True)
class DicomFile:
    path: Path
    modality: str
    """'ct', 'nm', 'damaged', 'no image', or a description of other content."""
    patient: str = ""
    study_uid: str = ""
    series_uid: str = ""
    series_number: int = 0
    acquisition: float | None = None
    instance: float = 0
    frames: int = 1
    size: tuple[int, ...] = ()
    position: tuple[float, ...] = ()
    cosines: tuple[float, ...] = ()
    level_mm: float = 0
    """Of a CT slice, along its normal."""
    concatenation_uid: str = ""
    frame_index: int = 0
    frame_summaries: tuple[DicomFile, ...] = ()
    """Of an Enhanced CT file: a summary of each frame, as if it were a classic slice."""
    pass_count: int = 1
    """The number of scans in an Enhanced CT file, or in the concatenation that it belongs to."""
    kind: str = ""
    """Of an NM file, such as DYNAMIC or STATIC."""
    tracer: str | None = None
    derived: bool = False


def summarise_header(path: Path, header: Dataset) -> DicomFile:
    sop_class = str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or "")
    modality, image_type = str(header.get("Modality") or "").lower(), get_tag_values(header, "ImageType")
    if "Rows" not in header:
        is_truncated = sop_class in IMAGE_CLASSES or not (sop_class or modality)
        return DicomFile(path=path, modality="damaged" if is_truncated else "no image")
    if sop_class.startswith(SECONDARY_CAPTURE) or is_screen_capture(header):
        modality = "screen capture"
    elif modality == "ct" and "LOCALIZER" in image_type:
        modality = "localizer"
    return DicomFile(
        path=path,
        modality=modality or "unknown",
        patient=str(header.get("PatientID") or ""),
        study_uid=str(header.get("StudyInstanceUID") or ""),
        series_uid=str(header.get("SeriesInstanceUID") or ""),
        series_number=int(get_tag_number(header, "SeriesNumber") or 0),
        acquisition=get_tag_number(header, "AcquisitionNumber"),
        instance=get_tag_number(header, "InstanceNumber") or 0,
        frames=int(get_tag_number(header, "NumberOfFrames") or 1),
        size=(header.Rows, header.get("Columns") or 0),
        derived="DERIVED" in image_type[:1],
    )


def is_screen_capture(header: Dataset) -> bool:
    """Workstations also save their screens under the class of the acquisition."""
    image_type, is_nm = " ".join(map(str, get_tag_values(header, "ImageType"))), header.get("Modality") == "NM"
    return (
        header.get("SamplesPerPixel", 1) != 1
        or "SCREEN" in image_type
        or (image_type.startswith("DERIVED") and header.get("BurnedInAnnotation") == "YES" and is_nm)
    )


def group_files(files: Iterable[DicomFile], key: Callable[[DicomFile], Hashable]) -> list[list[DicomFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())
