import nibabel as nib
import numpy as np
import pytest
from scipy import special

from custom_nets.analysis.overlap_metrics import compute_confusion_matrix, compute_dice, count_region_pixels
from custom_nets.ct.measurements.measure import measure_ct
from custom_nets.ct.segmentation.resampling import convert_logits_to_mask
from custom_nets.transforms.ct.slices import AxialSlicesd, NetworkSlicesd
from tests.builders import LEFT_ML, RIGHT_ML, TUMOUR_ML, make_torso_nifti, read_scan, write_torso_series


@pytest.mark.parametrize(
    ("heights_mm", "tilt_deg"),
    [(np.arange(-70, 70, 1.5), 0), ([*np.arange(-80, 0, 2.5), *np.arange(0, 80, 1.0)], 18.5)],
)
def test_volumes_of_known_shapes_are_within_one_percent(tmp_path, heights_mm, tilt_deg):
    mask = write_torso_series(tmp_path, heights_mm, tilt_deg, pixel_mm=1.25)
    result = measure_ct(read_scan(tmp_path), mask)
    volumes, (tumour,) = result.volume_ml, result.tumours
    assert (volumes.left_kidney, volumes.right_kidney, volumes.tumour) == pytest.approx(
        (LEFT_ML, RIGHT_ML, TUMOUR_ML), rel=0.01
    )
    assert tumour.side == "left"
    assert {flag.code for flag in result.flags} <= {"uneven_spacing"}
    assert tumour.longest_diameter_mm == pytest.approx(24, abs=0.5)


def test_single_truncated_kidney_is_flagged_and_keeps_its_side(tmp_path):
    mask = write_torso_series(tmp_path, range(0, 70, 5))
    mask[: len(mask) // 2] = 0
    result = measure_ct(read_scan(tmp_path), mask)
    assert result.volume_ml.left_kidney > 50
    assert result.volume_ml.right_kidney == 0
    assert {flag.code for flag in result.flags} == {"cut_off", "side_not_found"}


def test_horseshoe_kidney_has_only_a_total_volume(tmp_path):
    mask = write_torso_series(tmp_path, range(-60, 70, 10))
    mask[20:60, 36:40, 6] = 1
    result = measure_ct(read_scan(tmp_path), mask)
    assert result.volume_ml.left_kidney is None
    assert result.both_kidneys_ml > 200


@pytest.mark.parametrize("seed", range(6))
def test_logits_map_back_to_their_source_voxels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    reorientation = np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    image, label = (volume.as_reoriented(reorientation) for volume in make_torso_nifti(rng.uniform(1.8, 3, 3)))
    expected = np.asarray(label.dataobj)
    nib.save(nib.Nifti1Image(np.where(expected > 0, 304, -200).astype(np.int16), image.affine), tmp_path / "ct.nii")
    scan = read_scan(tmp_path / "ct.nii")
    data = NetworkSlicesd(pixel_mm=2.5, size_multiple=32)(AxialSlicesd(slice_step_mm=5)({"scan": scan}))
    slices, layout = data["intensity"], data["layout"]
    logits = special.logit(np.clip(slices, 0.02, 0.98))
    mask = convert_logits_to_mask(np.stack([logits, logits - 99]), layout, scan)
    assert compute_dice(count_region_pixels(compute_confusion_matrix(expected, mask, 3), [1, 2])) > 0.97
    assert all(expected[layout.get_scan_voxel(index, scan.grid)] for index in np.argwhere(slices == 1)[::50])
