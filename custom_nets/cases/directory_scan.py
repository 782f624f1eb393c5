"""Finding the scans below a directory."""

import re
from pathlib import Path

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import get_stem
from custom_nets.io.dicom import is_dicom, read_dicom, wrap_dicom_errors
from custom_nets.io.dicom_header_summary import DicomFile, summarise_header
from custom_nets.io.directory_walk import SkippedFiles, walk_directories
from custom_nets.io.raster_images import is_raster_image
from custom_nets.io.volumes import is_volume
from custom_nets.modality_registry import MODALITIES

LABEL_DIRECTORIES = {"labels", "masks", "labelstr", "labelsts", "instances"}
LABEL_NAME = re.compile(r"(?:(.*)[_.-])?(?:mask|label|labels|seg|segmentation)", re.IGNORECASE)
OTHER_FORMATS = re.compile(
    r".*\.(mg[hz]|hdr|img|mhd|nhdr|raw|mnc|vtk|vti|gipl|par|h33|i33|v|tiff?|bmp|gif|np[yz]|h5|hdf5|mat|dcm|nii)"
    r"(\.(gz|bz2|xz|zst))?|.*\.(zip|7z|rar|tar|tgz|tar\.gz)",
    re.IGNORECASE,
)
MIN_SLICE_BYTES = 1024


def scan_directory(root: Path, skip: Path | None, skipped: SkippedFiles) -> tuple[list[Path], list[list[DicomFile]]]:
    """Return the raster and volume files, and the DICOM studies. Masks and the directory `skip` are excluded."""
    images, directories = [], []
    for _, paths in walk_directories(
        root, lambda directory: directory.name.lower() not in LABEL_DIRECTORIES and directory.resolve() != skip
    ):
        skipped.add([path for path in paths if path.is_symlink() and not path.exists()], "a broken link")
        paths = [path for path in paths if path.is_file()]
        image_paths = {path for path in paths if is_raster_image(path) or is_volume(path)}
        images += [path for path in sorted(image_paths) if not LABEL_NAME.fullmatch(get_stem(path))]
        directories.append(read_dicom_summaries([path for path in paths if path not in image_paths], skipped))
    studies = [
        study for modality in MODALITIES.values() for study in modality.reader.group_studies(directories, skipped)
    ]
    grouped_paths = {file.path for study in studies for file in study}
    damaged = [
        [file]
        for files in directories
        for file in files
        if file.modality == "damaged" and file.path not in grouped_paths
    ]
    return images, studies + damaged


def read_dicom_summary(path: Path) -> DicomFile:
    try:
        header = read_dicom(path, pixels=False)
        with wrap_dicom_errors(path):
            file = summarise_header(path, header)
            modality = MODALITIES.get(file.modality)
            return modality.reader.extend_dicom_summary(file, header) if modality else file
    except InputError:
        return DicomFile(path=path, modality="damaged")


def read_dicom_summaries(paths: list[Path], skipped: SkippedFiles) -> list[DicomFile]:
    files = [read_dicom_summary(path) for path in paths if is_dicom(path)]
    for file in files:
        if file.modality not in (*MODALITIES, "damaged", "no image"):
            skipped.add([file.path], f"neither a CT slice nor an NM acquisition ({file.modality})")
    dicom_paths, dicom_suffixes = {file.path for file in files}, {get_suffix(file.path) for file in files}
    for path in paths:
        if path not in dicom_paths and get_suffix(path) in dicom_suffixes:
            with path.open("rb") as stream:
                is_blank = stream.read(MIN_SLICE_BYTES) == bytes(MIN_SLICE_BYTES)  # A failed copy leaves zeros.
            if is_blank:
                files.append(DicomFile(path=path, modality="damaged"))
            else:
                skipped.add([path], "named like the DICOM files beside it, but not DICOM")
        elif path not in dicom_paths and OTHER_FORMATS.fullmatch(path.name):
            skipped.add([path], "a format that cannot be read. Unpack it, or convert it to NIfTI")
    return files


def get_suffix(path: Path) -> str:
    return path.name.removeprefix(get_stem(path)).lower()
