"""CT files as archives, anonymisers and converters leave them."""

import os

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import uid

from custom_nets.cases.discovery import find_cases
from custom_nets.errors import InputError
from custom_nets.io.dicom import read_dicom
from custom_nets.modality_registry import CaseOverrides
from tests.builders import make_torso_nifti, read_scan, read_sorted_slices, write_torso_series

HEIGHTS_MM = range(-30, 31, 5)


def add_pixel_padding(dataset, path):
    pixels = dataset.pixel_array
    dataset.PixelData = np.where(pixels == 24, np.uint16(4000), pixels).tobytes()
    dataset.add_new("PixelPaddingValue", "US", 4000)
    dataset.save_as(path)


def set_unused_bits(dataset, path):
    dataset.PixelData = (dataset.pixel_array | 1 << 13).tobytes()
    dataset.compress(uid.JPEG2000Lossless)
    dataset.update({"BitsStored": 12, "HighBit": 11})
    dataset.save_as(path)


def remove_preamble_and_prefix(dataset, path):
    path.write_bytes(path.read_bytes()[132:])


def remove_preamble_only(dataset, path):
    path.write_bytes(path.read_bytes()[128:])


def deflate_dataset(dataset, path):
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path)


def encode_bare_big_endian(dataset, path):
    bare = pydicom.Dataset({element.tag: element for element in dataset})
    bare.PixelData = dataset.pixel_array.astype(">u2").tobytes()
    pydicom.dcmwrite(path, bare, implicit_vr=False, little_endian=False)


def replace_uids(dataset, path):
    dataset.update({"SeriesInstanceUID": uid.generate_uid(), "StudyInstanceUID": uid.generate_uid()})
    dataset.save_as(path)


def use_decimal_commas(dataset, path):
    path.write_bytes(path.read_bytes().replace(b"4.0\\4.0", b"4,0\\4,0").replace(b"0.3\\", b"0,3\\"))


@pytest.mark.parametrize(
    "modify_file",
    [
        add_pixel_padding,
        set_unused_bits,
        remove_preamble_and_prefix,
        remove_preamble_only,
        deflate_dataset,
        encode_bare_big_endian,
        replace_uids,
        use_decimal_commas,
    ],
)
def test_irregular_series_equals_the_regular_one(tmp_path, modify_file):
    write_torso_series(tmp_path, HEIGHTS_MM)
    expected = read_scan(tmp_path)
    for path in list(tmp_path.iterdir()):
        modify_file(pydicom.dcmread(path), path)
    scan = read_scan(tmp_path)
    assert np.array_equal(np.maximum(scan.hu, -1000), expected.hu)
    assert np.allclose(scan.grid.affine, expected.grid.affine)


@pytest.mark.parametrize(
    ("second_mm", "acquisition", "slice_counts"),
    [
        (np.arange(-27.5, 31, 5), 2, [12, 13]),
        (np.arange(-27.5, 31, 5), 1, [12, 13]),
        (range(-10, 11, 5), 2, [5, 13]),
        (range(30, 61, 5), 2, [19]),
        (range(35, 61, 5), 2, [19]),
        ([0, 0, 0], 2, [13]),
    ],
)
def test_passes_are_split_and_blocks_are_joined(tmp_path, second_mm, acquisition, slice_counts):
    uids = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2.4"}
    write_torso_series(tmp_path / "a", HEIGHTS_MM, AcquisitionNumber=1, **uids)
    write_torso_series(tmp_path / "b", second_mm, AcquisitionNumber=acquisition, RescaleIntercept=-1020, **uids)
    (tmp_path / "scan").mkdir()
    for number, dataset in enumerate(read_sorted_slices(tmp_path / "a") + read_sorted_slices(tmp_path / "b")):
        dataset.InstanceNumber = number + 1
        dataset.save_as(tmp_path / f"scan/{number}")
    scans = [case.read() for case in find_cases([tmp_path / "scan"], CaseOverrides())]
    assert sorted(scan.hu.shape[2] for scan in scans) == slice_counts
    assert all(scan.grid.positions is None for scan in scans)


def test_consecutive_missing_slices_are_refused(tmp_path):
    write_torso_series(tmp_path, [0, 2, 4, 6, 8, 12, 16, 20, 24, 26, 28])
    with pytest.raises(InputError, match="missing"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleType": "MGML"},
        {"RescaleType": "HU_MOD"},
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "EFF_ATOMIC_NUM"]},
    ],
)
def test_series_in_another_unit_is_refused(tmp_path, tags):
    write_torso_series(tmp_path, [0, 5], **tags)
    with pytest.raises(InputError, match="not in Hounsfield units"):
        read_scan(tmp_path)


def test_intensity_offset_is_refused_despite_padding(tmp_path):
    image, _ = make_torso_nifti()
    hu = np.asarray(image.dataobj)
    nib.save(nib.Nifti1Image(np.where(hu < -900, -2000, hu + 1024), image.affine), tmp_path / "ct.nii")
    with pytest.raises(InputError, match="offset"):
        read_scan(tmp_path / "ct.nii")


def test_link_cycles_invalid_names_and_unreadable_files_are_handled(tmp_path):
    write_torso_series(tmp_path / "a", [0, 5, 10])
    (tmp_path / "b").mkdir()
    for link, target in (("a/to_b", "b"), ("b/to_a", "a"), ("b/up", "."), ("b/gone.nii", "nowhere")):
        (tmp_path / link).symlink_to(tmp_path / target)
    for name in ("b/brain.mgz", "a/S_9", os.fsdecode(b"b/\xe9.nii")):
        (tmp_path / name).write_text("something")
    warnings = []
    assert [case.name for case in find_cases([tmp_path], CaseOverrides(), on_warning=warnings.append)] == [
        "a",
        "\ufffd",
    ]
    assert all(name in str(warnings) for name in ("brain.mgz", "S_9", "gone.nii"))


def test_deflated_file_that_far_exceeds_its_pixel_data_is_refused(tmp_path):
    write_torso_series(tmp_path, [0], DataSetTrailingPadding=bytes(40_000_000))
    deflate_dataset(pydicom.dcmread(path := tmp_path / "S_0"), path)
    with pytest.raises(InputError, match="inflates to over"):
        read_dicom(path, pixels=False)
