"""Results as DICOM objects in the source's study. They carry the patient's name and identifiers."""

from pathlib import Path
from typing import Any

import highdicom as hd
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataset import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, NuclearMedicineImageStorage, generate_uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, DA, TM

from custom_nets.io.dicom import IMAGE_CLASSES, read_dicom

SERIES_NUMBER = 9001
STORAGE_CLASSES = {"CT": CTImageStorage, "NM": NuclearMedicineImageStorage}
# Anonymisers remove these, but the standard requires them to be present, even if empty.
REQUIRED_PATIENT_TAGS = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID")
REQUIRED_STUDY_TAGS = ("StudyDate", "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator")
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


def decode_text(header: Dataset) -> None:
    """Make all text independent of the source's character set. `write_dicom` selects that of the output."""
    for tag in list(header.keys()):
        # Access decodes an element. Others are left unparsed, as they may be malformed.
        if dictionary_has_tag(tag) and dictionary_VR(tag) in (*CUSTOMIZABLE_CHARSET_VR, "SQ"):
            element = header[tag]
            if element.VR == "PN" and element.VM:  # A person name also keeps its encoded bytes.
                element.value = [str(name) for name in element.value] if element.VM > 1 else str(element.value)
            for item in element.value if element.VR == "SQ" else ():
                decode_text(item)
    header.pop("SpecificCharacterSet", None)


def read_source_headers(paths: tuple[Path, ...]) -> list[Dataset]:
    """Read the headers, and complete the attributes that derived objects copy from them."""
    headers = [read_dicom(path, pixels=False) for path in paths]
    generated_uids = {keyword: generate_uid() for keyword in UIDS}
    for header in headers:
        decode_text(header)
        for keyword in (*REQUIRED_PATIENT_TAGS, *REQUIRED_STUDY_TAGS):
            header.setdefault(keyword, "")
        for keyword in ("PatientBirthDate", "StudyDate", "StudyTime", "PatientSex"):
            if not is_well_formed(header, keyword):
                setattr(header, keyword, "")
        for keyword in UIDS:
            setattr(header, keyword, header.get(keyword) or generated_uids[keyword])
        header.SOPInstanceUID = (
            header.get("SOPInstanceUID") or header.file_meta.get("MediaStorageSOPInstanceUID") or generate_uid()
        )
        if header.get("SOPClassUID") not in IMAGE_CLASSES:
            is_enhanced = "PerFrameFunctionalGroupsSequence" in header
            header.SOPClassUID = EnhancedCTImageStorage if is_enhanced else STORAGE_CLASSES[header.Modality]
        if header.get("PatientIdentityRemoved") == "YES" or "DeidentificationMethod" in header:
            header.DeidentificationMethod = header.get("DeidentificationMethod") or "Not recorded"
    return headers


def is_well_formed(header: Dataset, keyword: str) -> bool:
    value = str(header.get(keyword) or "")
    try:
        return (
            value in "MFO"
            if keyword == "PatientSex"
            else bool((TM if "Time" in keyword else DA)(value)) and "." not in value[:6]
        )
    except ValueError:
        return False


def create_series_attributes(description: str, series_offset: int = 0) -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "sop_instance_uid": hd.UID(),
        "series_number": SERIES_NUMBER + series_offset,
        "instance_number": 1,
        "manufacturer": "kidneyseg",
        "series_description": f"{description} (research use only)",
    }
