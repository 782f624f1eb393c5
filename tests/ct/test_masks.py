"""CT masks as editors save them."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from custom_nets.ct.io.masks import CLASSES, read_ct_mask
from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.metrics import build_case_row, score_files
from custom_nets.ct.voxel_geometry import find_bounding_box
from custom_nets.errors import InputError
from custom_nets.io.grid import create_grid
from custom_nets.io.masks import match_class_name
from custom_nets.io.nifti import write_nifti_mask
from tests.builders import compute_torso_phantom, make_torso_nifti, read_scan, write_nrrd_file, write_torso_series

UNEVEN_MM = [*range(-60, 0, 6), *range(0, 62, 3)]


@pytest.fixture(scope="module")
def torso():
    """A scan, and its mask with a tumour and a cyst."""
    image, label = make_torso_nifti()
    mask = np.asarray(label.dataobj).copy()
    mask[55:58, 19:22, 7:9] = 3
    return CTScan(hu=np.asarray(image.dataobj), grid=create_grid(image.shape, image.affine)), mask


def write_slicer_file(path, values, affine, *segments):
    """Each segment is a name, optionally followed by its label value and layer."""
    fields = {
        f"Segment{index}_{key}": value
        for index, segment in enumerate(segments)
        for key, value in zip(("Name", "LabelValue", "Layer"), segment, strict=False)
    }
    return write_nrrd_file(path, np.uint8(values), affine, key_values=fields)


def crop_to_extent(mask, affine):
    box = find_bounding_box(mask)
    return mask[box], affine @ nib.affines.from_matvec(np.eye(3), [span.start for span in box])


def save_nifti(path, values, affine):
    nib.save(nib.Nifti1Image(values, affine), path)
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(name, 1) for name in ("Kidney", "kidney_left", "Right kidney", "Kidney (L)", "Kidney on the midline")],
        *[(name, 2) for name in ("Tumor", "Tumour 12", "tumor2", "left renal mass", "Kidney tumor")],
        *[(name, 3) for name in ("Cyst 1", "kidney_cyst_left", "3")],
        *[(name, None) for name in ("adrenal gland", "renal vein", "liver tumour", "lesion", "left")],
    ],
)
def test_match_class_name(name, expected):
    assert match_class_name(name, CLASSES) == expected


def test_slicer_segments_are_read_by_name(tmp_path, torso):
    scan, mask = torso
    values, segments = np.array([0, 7, 3, 2])[mask], [("Cyst", 2, 0), ("Tumor", 3, 0), ("Kidney", 7, 0), ("x", 9, 0)]
    path = write_slicer_file(tmp_path / "a.seg.nrrd", *crop_to_extent(values, scan.grid.affine), *segments)
    assert np.array_equal(read_ct_mask(path, scan), mask)


@pytest.mark.parametrize(
    "segments",
    [
        [("tumour", 1, 0), ("kidney", 1, 1), ("cyst", 1, 2)],
        [("tumour",), ("kidney",), ("cyst",)],
        [("Segment_2", 1, 0), ("Segment_1", 1, 1), ("Segment_3", 1, 2)],
    ],
    ids=["named", "slicer_4_10", "default_names"],
)
def test_overlapping_slicer_segments_are_read_from_their_layers(tmp_path, torso, segments):
    scan, mask = torso
    path = write_slicer_file(tmp_path / "a.seg.nrrd", [mask == 2, mask > 0, mask == 3], scan.grid.affine, *segments)
    assert np.array_equal(read_ct_mask(path, scan), mask)


@pytest.mark.parametrize(
    ("last_segments", "message"), [([("Zyste", 3, 0)], "the label 'Zyste'"), ([], "assigns to no segment")]
)
def test_unidentified_slicer_segment_is_refused(tmp_path, torso, last_segments, message):
    scan, mask = torso
    segments = [("kidney", 1, 0), ("tumour", 2, 0), *last_segments]
    with pytest.raises(InputError, match=message):
        read_ct_mask(write_slicer_file(tmp_path / "a.seg.nrrd", mask, scan.grid.affine, *segments), scan)


def test_labels_quantised_by_scl_slope_are_rounded(tmp_path, torso):
    scan, mask = torso
    nib.save(nib.Nifti1Image(np.minimum(mask, 2.0), scan.grid.affine, dtype="uint8"), tmp_path / "a.nii")
    assert np.array_equal(read_ct_mask(tmp_path / "a.nii", scan), np.minimum(mask, 2))


@pytest.mark.parametrize("seed", range(3))
def test_mask_on_another_grid_is_resampled_to_the_true_slice_positions(tmp_path, seed):
    expected = write_torso_series(tmp_path / "ct", UNEVEN_MM, tilt_deg=15 * (seed % 2))
    steps_mm, shape = Rotation.from_rotvec(np.random.default_rng(seed).uniform(-0.2, 0.2, 3)).as_matrix(), (110, 60, 80)
    affine = nib.affines.from_matvec(2 * steps_mm, [0, -35, 0] - steps_mm @ shape)
    _, mask = compute_torso_phantom(nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)))
    actual = read_ct_mask(save_nifti(tmp_path / "a.nii", mask, affine), read_scan(tmp_path / "ct"))
    assert (actual != expected).sum() < 0.06 * np.count_nonzero(expected)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize("source", ["mask", "dicom"])
def test_mask_of_a_tilted_uneven_series_saved_by_itk_is_unchanged(tmp_path, source, suffix):
    mask = write_torso_series(tmp_path / "ct", UNEVEN_MM, tilt_deg=15)
    scan = read_scan(tmp_path / "ct")
    write_nifti_mask(tmp_path / "mask.nii.gz", mask, scan.grid.header)
    image = sitk.GetImageFromArray(mask.T)
    image.CopyInformation(sitk.ReadImage(tmp_path / "mask.nii.gz" if source == "mask" else list(scan.sources)))
    sitk.WriteImage(image, path := tmp_path / f"edited{suffix}")
    assert np.array_equal(read_ct_mask(path, scan), mask)


@pytest.mark.parametrize(
    ("change_affine", "message"),
    [
        (lambda affine: np.eye(4), "lost its geometry"),
        (lambda affine: affine * [1, 1, 1, 0] + np.diag([0, 0, 0, 1]), "lost its geometry"),
        (lambda affine: affine + 500 * np.eye(4, k=3), "mostly outside"),
        (lambda affine: affine + np.outer([0, -55, 0, 0], [0, 0, 0, 1]), "marks air"),
    ],
)
def test_mask_in_another_space_is_refused(tmp_path, torso, change_affine, message):
    scan, mask = torso
    with pytest.raises(InputError, match=message):
        read_ct_mask(save_nifti(tmp_path / "a.nii", mask, change_affine(scan.grid.affine)), scan)


@pytest.mark.parametrize("order", [1, -1], ids=["cropped_prediction", "cropped_label"])
def test_cropped_mask_is_scored(tmp_path, torso, order):
    scan, mask = torso
    full = save_nifti(tmp_path / "full.nii", mask, scan.grid.affine)
    cropped = save_nifti(tmp_path / "cropped.nii", *crop_to_extent(mask, scan.grid.affine))
    assert build_case_row(score_files(*(full, cropped)[::order], CLASSES, CLASSES))["dice_tumour"] == 1
