"""The patient identifiers that `--identifiers` adds to results."""

from pathlib import Path

from pydicom.dataset import Dataset

from custom_nets.io.dicom import read_dicom, wrap_dicom_errors
from custom_nets.io.raster_images import is_raster_image
from custom_nets.io.volumes import is_volume

IDENTIFYING_TAGS = {"patient_id": "PatientID", "accession_number": "AccessionNumber", "study_date": "StudyDate"}


def read_identifiers(path: Path) -> dict[str, str]:
    """The values are empty for a scan that is not DICOM."""
    header = Dataset() if is_raster_image(path) or is_volume(path) else read_dicom(path, pixels=False)
    with wrap_dicom_errors(path):
        return {name: str(header.get(keyword) or "") for name, keyword in IDENTIFYING_TAGS.items()}
