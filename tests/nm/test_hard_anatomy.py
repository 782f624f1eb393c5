"""Missed, ectopic and horseshoe kidneys, the injection site and background methods, on phantoms with known truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from custom_nets import api
from custom_nets.nm.horseshoe import divide_horseshoe
from custom_nets.nm.io.overrides import PlanarOverrides
from custom_nets.nm.renogram import gfr, measure_renogram
from custom_nets.nm.segmentation.postprocessing import add_cortical_fragments
from custom_nets.nm.simulation.dicom_writer import create_nm_dataset
from tests.builders import make_draining_curve, make_phantom_renogram, make_planar_study, read_scan, save_dicom
from tests.nm.phantoms import COLUMNS, ROWS, add_source, get_flag, get_flag_codes, make_renogram, select_ellipse

LEFT, RIGHT, PELVIC = select_ellipse(40, 32), select_ellipse(40, 64), select_ellipse(66, 58)


def make_static_study(*sources, background=10.0, **attributes):
    """`sources` are pairs of a mask and its counts per pixel."""
    image = background + sum(mask * counts for mask, counts in sources) + 0 * ROWS
    return make_planar_study(image[None], 300, **attributes)


@pytest.mark.parametrize("true_percent", [6, 15])
def test_missed_static_kidney_is_measured_in_its_bed(true_percent):
    study = make_static_study((LEFT, 10 * (100 - true_percent)), (np.roll(RIGHT, 4, axis=0), 10 * true_percent))
    result = measure_renogram(study, LEFT.astype(np.uint8))
    assert result.split_function_percent.right == pytest.approx(true_percent, abs=1)
    assert result.missing_kidney_upper_limit_percent > true_percent


def test_missed_dynamic_kidney_is_measured_in_its_bed():
    study, mask = make_phantom_renogram(make_draining_curve(90), make_draining_curve(10))
    result = measure_renogram(study, mask * (mask == 1))
    assert result.split_function_percent.right == pytest.approx(10, abs=1.5)


def test_absent_kidney_is_zero_with_an_upper_limit():
    result = measure_renogram(make_static_study((LEFT, 500)), LEFT.astype(np.uint8))
    assert result.split_function_percent.right == 0
    assert 0 < get_flag(result, "side_not_found").parameters["upper_limit_percent"] < 5


class TestPelvicKidney:
    """Equal activity in both kidneys, the right one 6 cm further from the back."""

    transmission = np.exp(-0.12 * 6)
    mask = (LEFT + 2 * PELVIC).astype(np.uint8)
    posterior = make_static_study((LEFT, 400), (PELVIC, 400 * transmission))

    def test_posterior_view_alone_is_suppressed(self):
        result = measure_renogram(self.posterior, self.mask)
        assert result.split_function_percent.left is None
        assert get_flag(result, "low_kidney").parameters["side"] == "right"

    def test_depths_correct_the_posterior_view(self):
        study = self.posterior.apply_overrides(PlanarOverrides(left_depth_cm=5, right_depth_cm=11))
        assert measure_renogram(study, self.mask).split_function_percent.left == pytest.approx(50, abs=0.5)

    def test_each_view_is_reported_beside_the_geometric_mean(self):
        anterior = make_static_study((LEFT[:, ::-1], 200 * self.transmission), (PELVIC[:, ::-1], 200), view="anterior")
        result = measure_renogram(replace(self.posterior, opposite=anterior), self.mask)
        assert result.split_function_percent.left == pytest.approx(50, abs=0.5)
        assert result.posterior_split_percent.left == pytest.approx(100 / (1 + self.transmission), abs=0.5)
        assert result.anterior_split_percent.right == pytest.approx(100 / (1 + self.transmission), abs=0.5)


def test_real_ectopic_kidney_needs_both_views(real_data):
    directory = real_data / "dmsa-dicom/study_2"
    result = api.renogram(directory)
    assert result.measurements.posterior_split_percent.left > 70
    posterior_only = measure_renogram(replace(read_scan(directory), opposite=None), result.mask)
    assert posterior_only.split_function_percent.left is None


@pytest.mark.parametrize("initial_boundary", [40, 48, 56, 96])
def test_horseshoe_kidney_is_divided_at_the_isthmus(initial_boundary):
    left, right = select_ellipse(45, 38), select_ellipse(45, 57)
    isthmus = select_ellipse(54, 47.5, 4, 10) & ~left & ~right
    study = make_static_study((left, 300), (right, 200), (isthmus, 50))
    initial_mask = (left | right | isthmus) * np.where(initial_boundary > COLUMNS, 1, 2)
    result = measure_renogram(study, divide_horseshoe(initial_mask, study.frames[0]))
    assert result.split_function_percent.left == pytest.approx(60, abs=1)
    assert get_flag_codes(result) == {"horseshoe"}


def test_touching_kidneys_are_not_a_horseshoe():
    mask = np.maximum(select_ellipse(40, 40), 2 * select_ellipse(40, 52))
    assert divide_horseshoe(mask, mask) is mask


@pytest.mark.parametrize(("retained_cps", "code"), [(0, "injection_site"), (6000, "extravasation")])
def test_injected_arm_changes_neither_time_zero_nor_the_heart_curve(retained_cps, code):
    study, mask = make_renogram(durations_s=(5,) * 60, early_s=40)
    times_s = study.starts_s + 2.5 - 25  # The injection precedes the arrival by 15 s.
    arm_cps = (times_s > 0) * (150_000 * np.exp(-np.abs(times_s) / 15) + retained_cps)
    expected = measure_renogram(study, mask)
    actual = measure_renogram(add_source(study, select_ellipse(35, 88, 14, 3), arm_cps), mask)
    assert actual.time_zero_s == pytest.approx(expected.time_zero_s, abs=0.5)
    assert actual.split_function_percent.left == pytest.approx(60, abs=0.3)
    assert actual.curves["heart"].cps == pytest.approx(expected.curves["heart"].cps, rel=0.02)
    assert get_flag_codes(actual) == {code}


@pytest.mark.parametrize(("method", "background_per_pixel"), [("lateral", 20), ("subrenal", 10), ("none", 0)])
def test_background_method_selects_its_sector(method, background_per_pixel):
    is_cranial = (50 if method == "lateral" else 44) > ROWS
    study = make_static_study((LEFT, 300), (RIGHT, 100), (is_cranial, 10), metadata=PlanarOverrides(background=method))
    result = measure_renogram(study, (LEFT + 2 * RIGHT).astype(np.uint8))
    assert result.background_counts.left / result.roi_area_pixels.left == pytest.approx(background_per_pixel)


def test_uncertainty_covers_the_other_background_methods():
    study = make_static_study((LEFT, 150), (RIGHT, 100), ((ROWS < 36) & (COLUMNS > 48), 25))
    result = measure_renogram(study, (LEFT + 2 * RIGHT).astype(np.uint8))
    differences = np.abs(np.array([*result.left_percent_by_background.values()]) - result.split_function_percent.left)
    assert 2 < differences.max() < 1.96 * result.split_uncertainty_points


def test_user_background_outside_the_body_is_flagged():
    study = make_static_study((LEFT, 300), (RIGHT, 300), (COLUMNS > 12, 30), background=0.1)
    result = measure_renogram(study, (LEFT + 2 * RIGHT).astype(np.uint8), {"left_background": COLUMNS < 6})
    assert get_flag(result, "background_outside_body").parameters["side"] == "left"


def test_split_follows_from_the_reported_counts(healthy):
    result = measure_renogram(healthy.study, healthy.mask)
    gross, background, residual = result.gross_counts, result.background_counts, result.residual_background_counts
    left, right = gross.left - background.left - residual.left, gross.right - background.right - residual.right
    assert result.split_function_percent.left == pytest.approx(100 * left / (left + right))
    assert abs(residual.left) < 0.1 * gross.left


def test_short_study_reports_drainage_at_its_end():
    result = measure_renogram(*make_renogram(durations_s=(10,) * 92))
    curve = make_draining_curve(60)
    expected_nora = curve(np.arange(840.5, 900)).mean() / curve(np.arange(60.5, 120)).mean()
    assert result.nora_20min.left is None
    assert result.end_min == pytest.approx(15, abs=0.05)
    assert result.nora_end.left == pytest.approx(expected_nora, rel=0.02)
    assert result.ratio_end_to_peak.left == pytest.approx(curve(870) / curve(240), rel=0.05)


@pytest.mark.parametrize(
    ("source", "is_moiety"),
    [(select_ellipse(70, 32, 7, 6), True), (select_ellipse(78, 32, 17, 2), False)],
    ids=["moiety", "ureter"],
)
def test_late_filling_lower_moiety_counts_and_a_ureter_does_not(source, is_moiety):
    study, mask = make_phantom_renogram(make_draining_curve(0), make_draining_curve(40))
    upper_moiety, times_s = select_ellipse(52, 32, 9, 7), np.maximum(study.starts_s - 15, 0)
    upper_cps, lower_cps = 200 * make_draining_curve(50)(times_s), 2.0 * times_s
    study = add_source(add_source(study, upper_moiety, upper_cps), source, lower_cps)
    result = measure_renogram(study, np.where(mask == 2, 2, upper_moiety).astype(np.uint8))
    expected_cps = upper_cps + is_moiety * lower_cps
    assert ("lower_moiety" in get_flag_codes(result)) == is_moiety
    assert result.nora_20min.left == pytest.approx(
        expected_cps[116:122].mean() / expected_cps[8:14].mean(), rel=0.25 - 0.2 * is_moiety
    )


def test_kidney_divided_by_a_scar_counts_with_both_parts():
    upper, lower = LEFT & (ROWS < 34), LEFT & (ROWS > 42)
    posterior = make_static_study((upper | lower, 300), (RIGHT, 300))
    study = replace(posterior, opposite=make_planar_study(posterior.frames[..., ::-1] / 2, 300, "anterior"))
    mask = add_cortical_fragments((lower + 2 * RIGHT).astype(np.uint8), study.frames[0])
    expected_percent = 100 * (upper | lower).sum() / (upper | lower | RIGHT).sum()
    assert measure_renogram(study, mask).split_function_percent.left == pytest.approx(expected_percent, abs=0.5)


def test_gfr_counts_with_a_rescale_slope_are_within_a_tenth(tmp_path):
    study, mask = make_renogram(durations_s=(10,) * 24)
    blurred = ndimage.gaussian_filter(study.frames, (0, 1.5, 1.5))
    dataset = create_nm_dataset(replace(study, frames=np.rint(4 * blurred)), "p")
    dataset.update({"RescaleSlope": 0.25, "RescaleIntercept": 0, "CorrectedImage": "DECY"})
    overrides = {"age_years": 50, "left_depth_cm": 5, "right_depth_cm": 5, "syringe_cps": 200_000, "residual_cps": 0}
    scan = read_scan(save_dicom(tmp_path / "a.dcm", dataset), tracer="dtpa", **overrides)
    true_cps = make_draining_curve(100)(np.arange(120.5, 180)).mean() * (mask == 1).sum()
    expected_percent = 100 * true_cps * np.exp(5 * gfr.ATTENUATION_PER_CM) / 200_000
    assert measure_renogram(scan, mask).gfr_ml_min.uptake_percent == pytest.approx(expected_percent, rel=0.1)
