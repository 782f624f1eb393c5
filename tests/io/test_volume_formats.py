"""NIfTI, NRRD and MHA files, checked against SimpleITK and each format's specification."""

import gzip
import itertools
import os

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from custom_nets.errors import InputError
from custom_nets.io import nifti
from custom_nets.io.volumes import read_volume
from tests.builders import make_torso_nifti, read_scan, write_nrrd_file

DTYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
AXIS_ORDERS = [
    np.eye(3)[:, order] * signs
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]
VALUES = np.arange(24, dtype=np.int16).reshape(2, 3, 4)


def get_axis_codes(header):
    return "".join(nib.aff2axcodes(header.get_best_affine())) if nifti.has_orientation(header) else None


def write_mha_file(path, **fields):
    defaults = {"NDims": 3, "DimSize": "2 3 4", "ElementSpacing": "1 2 3", "TransformMatrix": "1 0 0 0 1 0 0 0 1"}
    fields = defaults | {"BinaryData": True, "ElementType": "MET_SHORT"} | fields
    fields["ElementDataFile"] = fields.pop("ElementDataFile", "LOCAL")
    header = "".join(f"{name} = {value}\n" for name, value in fields.items() if value is not None)
    path.write_bytes(header.encode() + VALUES.tobytes("F"))
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_volume_written_by_simpleitk_has_the_same_voxels_at_the_same_positions(tmp_path, suffix, dtype):
    rng, path = np.random.default_rng(DTYPES.index(dtype)), tmp_path / f"volume{suffix}"
    for axis_order in AXIS_ORDERS:
        values = (rng.uniform(0, 127, rng.integers(2, 6, 3)) - (0 if dtype.startswith("u") else 60)).astype(dtype)
        rotation = Rotation.from_rotvec(rng.uniform(-0.4, 0.4, 3) * rng.integers(2)).as_matrix()
        image = sitk.GetImageFromArray(values.T)
        image.SetDirection((rotation @ axis_order).ravel())
        image.SetSpacing(rng.uniform(0.4, 6, 3))
        image.SetOrigin(rng.uniform(-300, 300, 3))
        sitk.WriteImage(image, path, useCompression=bool(rng.integers(2)))
        actual, header = read_volume(path)
        indices = np.array(list(np.ndindex(2, 2, 2))) * (np.array(values.shape) - 1)
        expected_lps_mm = [image.TransformIndexToPhysicalPoint(index) for index in indices.tolist()]
        actual_lps_mm = nib.affines.apply_affine(nifti.LPS_TO_RAS @ nifti.get_affine_mm(header, path), indices)
        np.testing.assert_allclose(actual, values, rtol=1e-6)
        np.testing.assert_allclose(actual_lps_mm, expected_lps_mm, atol=1e-3)
        assert nifti.has_orientation(header)
        nifti.check_sform_spacing(header, actual.shape, path)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
@pytest.mark.parametrize("damage", ["truncated", "truncated_and_compressed", "bit_flipped"])
def test_damaged_itk_file_is_refused(tmp_path, suffix, damage):
    image = sitk.GetImageFromArray(np.random.default_rng(0).integers(900, size=(10, 20, 30), dtype=np.int16))
    sitk.WriteImage(image, path := tmp_path / f"volume{suffix}", useCompression=damage != "truncated")
    content = bytearray(path.read_bytes())
    content[-3000] ^= 4
    path.write_bytes(content if damage == "bit_flipped" else path.read_bytes()[:-500])
    with pytest.raises(InputError, match="cut short or damaged"):
        read_volume(path)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_2d_itk_file_keeps_its_pixels_and_spacing(tmp_path, suffix):
    image = sitk.GetImageFromArray(VALUES[0])
    image.SetSpacing((2.0, 3.0))
    sitk.WriteImage(image, path := tmp_path / f"image{suffix}")
    values, header = read_volume(path)
    assert np.array_equal(values, VALUES[:1].T)
    assert header.get_zooms()[:2] == (2, 3)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_vector_image_is_refused(tmp_path, suffix):
    sitk.WriteImage(sitk.GetImageFromArray(VALUES, isVector=True), path := tmp_path / f"image{suffix}")
    with pytest.raises(InputError, match="several volumes or layers"):
        read_volume(path)


@pytest.mark.skipif(os.name == "nt", reason="Windows file names are Unicode.")
def test_file_name_that_is_not_utf8_is_read(tmp_path):
    assert np.array_equal(read_volume(write_mha_file(tmp_path / os.fsdecode(b"r\xe9nal.mha")))[0], VALUES)


@pytest.mark.parametrize(
    ("space", "expected"), [("RAS", "RAS"), ("left-anterior-superior", "LAS"), ("LPS", "LPS"), ("scanner-xyz", None)]
)
def test_nrrd_space_gives_the_orientation(tmp_path, space, expected):
    path = write_nrrd_file(tmp_path / "a.nrrd", VALUES, np.eye(4), {"space": space})
    assert get_axis_codes(read_volume(path)[1]) == expected


@pytest.mark.parametrize(("unit", "mm_per_unit"), [("mm", 1), ("cm", 10), ("m", 1000), ("um", 0.001)])
def test_nrrd_space_units_scale_the_steps_and_the_origin(tmp_path, unit, mm_per_unit):
    affine = nib.affines.from_matvec(np.diag([1.0, 2, 3]), [4, 5, 6])
    path = write_nrrd_file(tmp_path / "a.nrrd", VALUES, affine, {"space units": f'"{unit}" "{unit}" "{unit}"'})
    np.testing.assert_allclose(read_volume(path)[1].get_sform()[:3], mm_per_unit * affine[:3], rtol=1e-6)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"space units": '"inch" "inch" "inch"'}, "space units"),
        ({"space": None, "space directions": None, "space origin": None}, "no voxel spacing"),
        ({"space": None, "space directions": None, "space origin": None, "spacings": "1 2 nan"}, "no voxel spacing"),
        ({"Data File": "other.raw"}, "in another file"),
        ({"sizes": "8000 8000 8000"}, "declares a size"),
    ],
)
def test_unusable_nrrd_header_is_refused(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        read_volume(write_nrrd_file(tmp_path / "a.nrrd", VALUES, np.eye(4), fields))


def test_nrrd_data_beyond_the_declared_size_is_not_inflated(tmp_path):
    path = write_nrrd_file(tmp_path / "a.nrrd", VALUES, np.eye(4))
    header = path.read_bytes().partition(b"\n\n")[0]
    damaged_at_end = gzip.compress(VALUES.tobytes("F") + np.random.default_rng(0).bytes(1 << 20), 1)[:-100]
    path.write_bytes(header + b"\n\n" + damaged_at_end)
    assert np.array_equal(read_volume(path)[0], VALUES)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"AnatomicalOrientation": "RAI"}, "LPS"),
        ({"AnatomicalOrientation": "LAI"}, None),
        ({"AnatomicalOrientation": "LAI", "TransformMatrix": "-1 0 0 0 1 0 0 0 1"}, "RPS"),
        ({"AnatomicalOrientation": "???"}, "LPS"),
        ({"TransformMatrix": None}, None),
    ],
)
def test_mha_has_an_orientation_only_if_its_fields_agree(tmp_path, fields, expected):
    assert get_axis_codes(read_volume(write_mha_file(tmp_path / "a.mha", **fields))[1]) == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ElementSpacing": None}, "no voxel spacing"),
        ({"ElementSpacing": "1 2 0"}, "spacing"),
        ({"ElementDataFile": "a.raw"}, "another"),
    ],
)
def test_unusable_mha_header_is_refused(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        read_volume(write_mha_file(tmp_path / "a.mha", **fields))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_ct_with_one_time_point_is_a_volume(tmp_path, suffix):
    hu = np.asarray(make_torso_nifti()[0].dataobj)
    image = sitk.GetImageFromArray(hu.T[None], isVector=False)
    sitk.WriteImage(image, path := tmp_path / f"ct{suffix}")
    assert np.array_equal(read_scan(path, orientation="LPS").hu, hu)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_ct_time_axis_is_not_read_as_slices(tmp_path, suffix):
    hu = np.asarray(make_torso_nifti()[0].dataobj)
    sitk.WriteImage(sitk.GetImageFromArray(hu.T[:, None], isVector=False), path := tmp_path / f"ct{suffix}")
    with pytest.raises(InputError, match="16 time points"):
        read_scan(path)


@pytest.mark.parametrize("qform_code", [0, 1])
def test_sform_that_contradicts_pixdim_is_refused(tmp_path, qform_code):
    image, _ = make_torso_nifti()
    header = nifti.create_header(image.affine)
    header.set_sform(image.affine @ np.diag([1, 1, 0.5, 1]))
    header["qform_code"] = qform_code
    nib.save(nib.Nifti1Image(image.dataobj, None, header), tmp_path / "ct.nii")
    with pytest.raises(InputError, match="4.1x3.9x4 by its sform and 4.1x3.9x8 by pixdim"):
        read_scan(tmp_path / "ct.nii")


@pytest.mark.parametrize("pixdim", [(1, 1, 1), (4.1, 3.9, 8), (4.1, 3.9, np.hypot(8, 3))])
def test_sheared_sform_is_used_if_pixdim_is_unset_or_consistent(tmp_path, pixdim):
    image, _ = make_torso_nifti()
    affine = image.affine.copy()
    affine[1, 2] = 3
    image = nib.Nifti1Image(image.dataobj, None)
    image.header.set_sform(affine, "scanner")
    image.header.set_zooms(pixdim)
    nib.save(image, tmp_path / "ct.nii")
    np.testing.assert_allclose(read_scan(tmp_path / "ct.nii").grid.affine, affine, atol=1e-4)


def test_qform_that_mirrors_the_sform_needs_an_orientation(tmp_path):
    image, _ = make_torso_nifti()
    image.set_qform(image.affine @ np.diag([-1, 1, 1, 1]), "scanner")
    nib.save(image, tmp_path / "ct.nii")
    with pytest.raises(InputError, match="LAS by its qform and RAS by its sform"):
        read_scan(tmp_path / "ct.nii")
    assert nib.aff2axcodes(read_scan(tmp_path / "ct.nii", orientation="LAS").grid.affine) == tuple("LAS")


def test_oversized_nifti_header_is_refused(tmp_path):
    header = make_torso_nifti()[0].header
    header["vox_offset"] = 2**31
    (tmp_path / "ct.nii").write_bytes(header.binaryblock + bytes(1000))
    with pytest.raises(InputError, match="declares a header of"):
        read_scan(tmp_path / "ct.nii")
