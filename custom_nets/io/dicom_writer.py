"""Building and saving DICOM objects."""

from pathlib import Path
from typing import Any

from pydicom.dataset import Dataset
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from custom_nets.io.atomic_files import write_atomically


def create_dataset(**tags: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return dataset


def write_dicom(path: Path, dataset: Dataset) -> None:
    """A data set that declares no character set is written in UTF-8 if it contains text other than ASCII."""
    texts = (str(element.value) for element in dataset.iterall() if element.VR in CUSTOMIZABLE_CHARSET_VR)
    if not dataset.get("SpecificCharacterSet") and not all(text.isascii() for text in texts):
        dataset.SpecificCharacterSet = "ISO_IR 192"
    with write_atomically(path) as partial:
        dataset.save_as(partial, enforce_file_format=True)
