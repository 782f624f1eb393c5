import gzip
import itertools
import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from custom_nets.cases.discovery import find_cases
from custom_nets.ct.io.dicom import build_series_grid, read_slices, sort_slices
from custom_nets.ct.io.masks import read_ct_mask
from custom_nets.ct.modality import CT
from custom_nets.errors import InputError
from custom_nets.io import nifti
from custom_nets.modality_registry import CaseOverrides
from tests.builders import compute_torso_phantom, make_torso_nifti, read_scan, write_torso_series

UNEVEN_MM = [*range(-60, 0, 6), *range(0, 62, 3)]


def test_all_48_axis_orders_give_the_same_canonical_volume(tmp_path):
    image, label = make_torso_nifti((9.0, 8.0, 13.0))
    nib.save(label, tmp_path / "label.nii")
    canonical_volumes = []
    for axes, flips in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        reorientation = np.column_stack([axes, flips])
        nib.save(image.as_reoriented(reorientation), tmp_path / "ct.nii")
        scan = read_scan(tmp_path / "ct.nii")
        canonical_volumes.append(scan.grid.to_canonical(scan.hu))
        assert np.array_equal(scan.grid.to_native(canonical_volumes[-1]), scan.hu)
        assert np.array_equal(read_ct_mask(tmp_path / "label.nii", scan), label.as_reoriented(reorientation).dataobj)
        assert scan.grid.canonical_spacing_mm.tolist() == [13, 8, 9]
        assert canonical_volumes[-1][scan.grid.to_canonical_index((3, 5, 7))] == scan.hu[3, 5, 7]
    assert all(np.array_equal(canonical, np.asarray(image.dataobj).T[:, ::-1, ::-1]) for canonical in canonical_volumes)


@pytest.mark.parametrize(("heights_mm", "tilt_deg"), [(range(-60, 61, 10), 0), (UNEVEN_MM, 18.5)])
def test_series_voxels_have_their_true_positions(tmp_path, heights_mm, tilt_deg):
    classes = write_torso_series(tmp_path, heights_mm, tilt_deg)
    shutil.copy(tmp_path / "S_3", tmp_path / "duplicate")
    scan = read_scan(tmp_path)
    hu, actual_classes = compute_torso_phantom(scan.grid.to_world_mm(np.indices(scan.hu.shape).reshape(3, -1).T))
    assert (hu != scan.hu.ravel()).mean() < 1e-4
    assert (actual_classes != classes.ravel()).mean() < 1e-4


def test_missing_slice_is_refused(tmp_path):
    write_torso_series(tmp_path / "gap", [0, 2, 4, 8, 10])
    with pytest.raises(InputError, match="missing.*gap is 4 mm"):
        read_scan(tmp_path / "gap")


def test_rounded_positions_count_as_even_steps(tmp_path):
    write_torso_series(tmp_path / "jitter", [0, 2.001, 3.999, 6, 8.001])
    assert read_scan(tmp_path / "jitter").grid.positions is None


@pytest.mark.parametrize("byte_count", [140, 500, 3000])
def test_truncated_slice_fails_its_series(tmp_path, byte_count):
    write_torso_series(tmp_path, range(0, 10, 2))
    (tmp_path / "S_2").write_bytes((tmp_path / "S_2").read_bytes()[:byte_count])
    with pytest.raises(InputError, match="S_2.*cut short"):
        read_scan(tmp_path)


def test_each_series_is_a_case_and_other_files_are_skipped(tmp_path):
    write_torso_series(tmp_path / "scan", [0, 2, 4], SeriesNumber=2)
    write_torso_series(tmp_path / "scan", [0, 5], SeriesNumber=3)
    write_torso_series(tmp_path / "scan", [9], SeriesNumber=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    for name, sop_class in (("DICOMDIR", uid.MediaStorageDirectoryStorage), ("dose", uid.XRayRadiationDoseSRStorage)):
        other = pydicom.dcmread(tmp_path / "scan/S2_0")
        other.clear()
        other.file_meta.MediaStorageSOPClassUID = sop_class
        other.save_as(tmp_path / "scan" / name)
    (tmp_path / "scan/.DS_Store").write_bytes(b"\0" * 200)
    (tmp_path / "scan/notes.txt").write_text("seen")
    cases = find_cases([tmp_path], CaseOverrides())
    assert {case.name: case.read().hu.shape[2] for case in cases} == {"scan_series2": 3, "scan_series3": 2}


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_compressed_slice_equals_the_uncompressed_one(tmp_path, syntax):
    write_torso_series(tmp_path, [0])
    expected, dataset = read_scan(tmp_path).hu, pydicom.dcmread(tmp_path / "S_0")
    dataset.compress(syntax)
    dataset.save_as(tmp_path / "S_0")
    assert np.array_equal(read_scan(tmp_path).hu, expected)


@pytest.mark.parametrize("scale", [lambda hu: (hu + 1000) / 1500, lambda hu: hu + 1024])
def test_volume_that_is_not_in_hu_is_refused(tmp_path, scale):
    image, _ = make_torso_nifti()
    nib.save(nib.Nifti1Image(scale(image.get_fdata()), image.affine), tmp_path / "mr.nii")
    with pytest.raises(InputError, match="not a CT in Hounsfield units: its values run from"):
        read_scan(tmp_path / "mr.nii")


def test_volume_without_orientation_needs_an_override(tmp_path):
    image, _ = make_torso_nifti()
    image.set_sform(None, 0)
    image.set_qform(None, 0)
    nib.save(image, tmp_path / "ct.nii")
    with pytest.raises(InputError, match="--orientation"):
        read_scan(tmp_path / "ct.nii")
    assert nib.aff2axcodes(read_scan(tmp_path / "ct.nii", orientation="lps").grid.affine) == tuple("LPS")


def read_itk_geometry(path):
    image = sitk.ReadImage(path)
    return image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()


def test_mask_keeps_the_scan_geometry_in_nibabel_and_itk(tmp_path):
    image, _ = make_torso_nifti((9.0, 8.0, 13.0))
    reorientations = itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
    volumes = [image.as_reoriented(np.column_stack(reorientation)) for reorientation in reorientations]
    oblique = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.2, -0.1, 0.3)) @ image.affine
    volumes += [nib.Nifti1Image(image.dataobj, affine) for affine in (oblique, image.affine + 1e-4 * np.eye(4, k=1))]
    for volume in volumes:
        volume.set_qform(volume.affine, "scanner")
        nib.save(volume, tmp_path / "ct.nii")
        scan = read_scan(tmp_path / "ct.nii")
        CT.masks.write_mask(tmp_path / "mask.nii.gz", scan.hu > 0, scan)
        source, mask = nib.load(tmp_path / "ct.nii"), nib.load(tmp_path / "mask.nii.gz")
        assert np.array_equal(mask.dataobj, source.get_fdata() > 0)
        np.testing.assert_equal(
            [mask.get_sform(True), mask.get_qform(True)], [source.get_sform(True), source.get_qform(True)]
        )
        assert read_itk_geometry(tmp_path / "mask.nii.gz") == read_itk_geometry(tmp_path / "ct.nii")


@pytest.mark.parametrize("dtype", [">i2", "<f8", "<u2"])
def test_any_stored_type_read_in_chunks_gives_the_same_values(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(nifti, "VOXELS_PER_READ", 15_000)
    image, _ = make_torso_nifti()
    header = nib.Nifti1Header(endianness=dtype[0])
    header.set_data_dtype(dtype)
    nib.save(nib.Nifti1Image(image.get_fdata(), image.affine, header), tmp_path / "ct.nii.gz")
    assert np.allclose(read_scan(tmp_path / "ct.nii.gz").hu, image.dataobj, atol=0.1)


def test_gzip_checksum_mismatch_is_refused(tmp_path):
    compressed = bytearray(gzip.compress(make_torso_nifti()[0].to_bytes(), compresslevel=0))
    compressed[30_000] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(compressed)
    with pytest.raises(InputError, match="CRC check failed"):
        read_scan(tmp_path / "ct.nii.gz")


def test_real_series_has_its_shape_and_air_value(real_data):
    hu = read_scan(real_data / "ct-dicom/upper-abdomen-no-kidney").hu
    assert hu.shape == (512, 512, 20)
    assert hu.min() == -1024


def test_real_localizers_are_skipped(real_data):
    grid = read_scan(real_data / "ct-dicom/with-localizers").grid
    assert np.diff(grid.slice_positions_mm) == pytest.approx([10] * 9)


def test_real_tilted_uneven_series_has_its_slice_positions(real_data):
    scan = read_scan(real_data / "ct-dicom/tilted-uneven")
    expected_mm = np.array([pydicom.dcmread(path).ImagePositionPatient for path in scan.sources])
    actual_mm = scan.grid.to_world_mm(np.arange(28)[:, None] * [0, 0, 1]) * [-1, -1, 1]
    assert actual_mm == pytest.approx(expected_mm, abs=0.01)


def test_real_compressed_slices_are_decoded(real_data):
    cases = find_cases([real_data / "ct-dicom/compressed"], CaseOverrides())
    assert [case.read().hu.shape for case in cases] == [(512, 512, 1)] * 6


def test_real_enhanced_perfusion_map_is_parsed_and_refused(real_data):
    directory = real_data / "ct-dicom/enhanced"
    assert build_series_grid(sort_slices(read_slices(directory / "IM0"))).spacing_mm[2] == pytest.approx(10)
    with pytest.raises(InputError, match="not in Hounsfield units"):
        read_scan(directory)
