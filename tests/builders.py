"""Small inputs with known answers."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from custom_nets.cases.discovery import find_cases
from custom_nets.io.dicom_writer import create_dataset, write_dicom
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.simulation.dicom_writer import create_nm_dataset


def read_scan(path, **overrides):
    (case,) = find_cases([Path(path)], CaseOverrides.parse(overrides))
    return case.read()


def read_result(directory):
    return json.loads((directory / "result.json").read_text())


def make_planar_study(frames, durations_s, view="posterior", pixel_mm=4.0, **attributes):
    durations_s = np.broadcast_to(np.asarray(durations_s, dtype=float), len(frames))
    return PlanarStudy(
        frames=np.asarray(frames),
        view=view,
        left_on_left=view == "posterior",
        starts_s=np.cumsum(durations_s) - durations_s,
        durations_s=durations_s,
        pixel_mm=(pixel_mm, pixel_mm),
        **attributes,
    )


def make_numbered_nm_dataset(durations_s=(2, 2, 2, 20, 20), views=("posterior",), first=1):
    """A data set whose frames are filled with their own numbers."""
    count = len(durations_s)
    detectors = [
        make_planar_study(
            np.ones((count, 8, 8)) * (first + count * index + np.arange(count))[:, None, None], durations_s, view
        )
        for index, view in enumerate(views)
    ]
    dataset = create_nm_dataset(
        make_planar_study(detectors[0].frames, durations_s, views[0], opposite=(detectors[1:] or [None])[0]), "numbered"
    )
    dataset.StudyInstanceUID = "1.2.3"
    return dataset


def save_dicom(path, dataset):
    write_dicom(path, dataset)
    return path


def compute_torso_phantom(points_mm):
    """HU and classes at RAS points: a body with a spine, two kidneys, and a tumour of 12 mm radius on the left."""
    x, y, z = np.moveaxis(points_mm, -1, 0)
    hu = np.where((x / 150) ** 2 + (y / 105) ** 2 < 1, -90, -1000)
    hu = np.where(np.hypot(x, y + 45) < 20, 500, hu)
    classes = np.zeros(hu.shape, dtype=np.uint8)
    classes[((x + 70) / 24) ** 2 + ((y + 35) / 28) ** 2 + (z / 50) ** 2 < 1] = 1
    classes[((x - 70) / 20) ** 2 + ((y + 35) / 25) ** 2 + (z / 45) ** 2 < 1] = 1
    classes[np.sqrt((x + 70) ** 2 + (y + 35) ** 2 + z**2) < 12] = 2
    return np.choose(classes, [hu, 180, 70]).astype(np.int16), classes


TUMOUR_ML = 4 / 3 * np.pi * 12**3 / 1000
LEFT_ML, RIGHT_ML = 4 / 3 * np.pi * 24 * 28 * 50 / 1000 - TUMOUR_ML, 4 / 3 * np.pi * 20 * 25 * 45 / 1000


def make_torso_nifti(spacing_mm=(4.1, 3.9, 8.0)):
    shape = (np.array([320, 230, 130]) / spacing_mm).astype(int)
    affine = nib.affines.from_matvec(np.diag(spacing_mm), -shape * spacing_mm / 2)
    hu, classes = compute_torso_phantom(nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)))
    return nib.Nifti1Image(hu, affine), nib.Nifti1Image(classes, affine)


def write_kits_dataset(directory, patients):
    for number in range(patients):
        (case := directory / f"case_{9000 + number:05d}").mkdir(parents=True)
        for image, name in zip(make_torso_nifti((4.1, 3.9, 12.0 + number)), ("imaging", "segmentation"), strict=True):
            nib.save(image, case / f"{name}.nii.gz")
    return directory


def write_torso_series(directory, heights_mm, tilt_deg=0.0, pixel_mm=4.0, **tags):
    """Writes the torso as CT slices under shuffled names. Returns its classes as (columns, rows, slices)."""
    columns, rows = int(320 / pixel_mm), int(240 / pixel_mm)
    row_direction, column_direction = (
        np.array([1.0, 0, 0]),
        np.array([0, np.cos(np.radians(tilt_deg)), -np.sin(np.radians(tilt_deg))]),
    )
    uids = {name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    names, masks = np.random.default_rng(0).permutation(len(heights_mm)), []
    for name, height_mm in zip(names, heights_mm, strict=True):
        origin = (np.array([0, 0, height_mm]) - 160.3 * row_direction - 120.3 * column_direction).round(4)
        row, column = np.indices((rows, columns))[..., None] * pixel_mm
        hu, classes = compute_torso_phantom((origin + column * row_direction + row * column_direction) * [-1, -1, 1])
        masks.append(classes.T)
        dataset = create_dataset(
            **uids,
            SOPClassUID=CTImageStorage,
            SOPInstanceUID=generate_uid(),
            Modality="CT",
            PatientName="Phantom^Torso",
            PatientID="T1",
            ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
            ImagePositionPatient=origin.tolist(),
            ImageOrientationPatient=[*row_direction, *column_direction.round(7)],
            PixelSpacing=[pixel_mm] * 2,
            SliceThickness=2,
            Rows=rows,
            Columns=columns,
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=0,
            RescaleSlope=1,
            RescaleIntercept=-1024,
            PixelData=(hu + 1024).astype("<u2").tobytes(),
        )
        dataset.update(tags)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        write_dicom(directory / f"S{tags.get('SeriesNumber', '')}_{name}", dataset)
    return np.stack(masks, axis=-1)


def make_phantom_renogram(left, right, durations_s=(10,) * 130, early_s=20.0, heart=True, **attributes):
    """A noise-free study on a uniform background, and its mask. `left` and `right` map time to cps per pixel."""
    durations_s = np.array(durations_s, dtype=float)
    times_s = np.cumsum(durations_s) - durations_s / 2 - early_s
    rows, columns = np.indices((96, 96))
    mask = np.zeros((96, 96), dtype=np.uint8)
    for label, centre in ((1, 32), (2, 64)):
        mask[((rows - 60) / 13) ** 2 + ((columns - centre) / 7) ** 2 < 1] = label
    pool = 1 + 5.0 * heart * (np.hypot(rows - 18, columns - 44) < 10)
    rates = compute_blood_curve(times_s)[:, None, None] * pool
    for label, curve in ((1, left), (2, right)):
        rates += curve(np.maximum(times_s, 0))[:, None, None] * (mask == label)
    frames = rates * ((times_s > 0) * durations_s)[:, None, None]
    return make_planar_study(frames, durations_s, decay_corrected=True, **attributes), mask


def compute_blood_curve(times_s):
    return 4 * np.exp(-np.maximum(times_s, 0) / 300)


def make_draining_curve(uptake, peak_s=240, half_time_s=300):
    """Takes up in proportion to the blood's integral until the peak, and then empties exponentially."""
    return lambda t: (
        uptake * (1 - np.exp(-np.minimum(t, peak_s) / 300)) * 0.5 ** (np.maximum(t - peak_s, 0) / half_time_s)
    )


def find_dicom_errors(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, from dicom3tools, is not installed")
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
    assert report
    return [line for line in report.splitlines() if line.startswith("Error")]


def write_nrrd_file(path, values, affine, fields=None, key_values=None):
    """Write NRRD without a library. A fourth axis comes first, and lists layers. A field that is None is omitted."""
    layer_axes = values.ndim - 3
    *steps, origin = (f"({','.join(map(str, column))})" for column in affine[:3].T.tolist())
    header = {
        "type": values.dtype.name,
        "dimension": values.ndim,
        "space": "right-anterior-superior",
        "sizes": " ".join(map(str, values.shape)),
        "space directions": " ".join(["none"] * layer_axes + steps),
        "space origin": origin,
        "kinds": " ".join(["list"] * layer_axes + ["domain"] * 3),
        "endian": "little",
        "encoding": "gzip",
    } | (fields or {})
    lines = ["NRRD0004", *(f"{name}: {value}" for name, value in header.items() if value is not None)]
    lines += [f"{key}:={value}" for key, value in (key_values or {}).items()]
    path.write_bytes("\n".join(lines).encode() + b"\n\n" + gzip.compress(values.tobytes("F"), 1))
    return path


def read_sorted_slices(directory):
    datasets = [pydicom.dcmread(path) for path in directory.iterdir()]
    return sorted(datasets, key=lambda dataset: dataset.ImagePositionPatient[2])
