"""Drainage where the kidney fills late, the patient moves, or the study has further images."""

from dataclasses import replace

import numpy as np
import pytest

from custom_nets.io.dicom_writer import create_dataset
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nm.renogram import measure_renogram
from custom_nets.nm.renogram.curves import compute_net_counts
from custom_nets.nm.segmentation.postprocessing import recover_pelvic_kidney
from custom_nets.nm.simulation.dicom_writer import create_nm_dataset, format_time_of_day
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import (
    compute_blood_curve,
    make_draining_curve,
    make_phantom_renogram,
    make_planar_study,
    read_scan,
    save_dicom,
)
from tests.nm.phantoms import ROWS, add_source, make_renogram, select_ellipse

TIMES_S = np.maximum(np.arange(130) * 10.0 + 5 - 20, 0)


def add_organ(study, row, column, radius, cps):
    return add_source(study, select_ellipse(row, column, radius, radius), cps * (TIMES_S > 0))


def test_drainage_roi_includes_extrarenal_pelvis_and_excludes_bladder():
    study, mask = make_renogram()
    input_cps = 60 * (1 - np.exp(-TIMES_S / 300))
    urine = (input_cps - make_draining_curve(60)(TIMES_S)) * (mask == 1).sum()
    retained = measure_renogram(add_organ(study, 62, 42, 6, urine), mask)
    voided = measure_renogram(add_organ(study, 86, 46, 8, urine), mask)
    assert retained.output_efficiency_20min_percent.left < 3
    assert voided.output_efficiency_20min_percent.left > 90
    assert retained.split_function_percent.left == pytest.approx(60, abs=1)
    assert retained.cortical_ratio_20min_to_peak.left < 0.3 < 0.95 < retained.ratio_20min_to_peak.left


def test_residual_blood_pool_is_subtracted():
    def perfused(times_s):
        return make_draining_curve(10)(times_s) + 0.12 * compute_blood_curve(times_s)

    study, mask = make_phantom_renogram(perfused, perfused)
    study = add_organ(study, 55, 66, 14, 600 * compute_blood_curve(TIMES_S))
    result = measure_renogram(study, mask)
    left, right = (compute_net_counts(study.frames[8:14], roi)[0].sum() for roi in result.rois.values())
    assert left / (left + right) < 0.46
    assert result.split_function_percent.left == pytest.approx(50, abs=2)


def test_an_uncertain_split_comes_with_its_interval():
    _, mask = make_renogram()
    counts = np.random.default_rng(0).poisson(np.array([1.0, 3, 3])[mask] / 14)
    result = measure_renogram(make_planar_study(counts[None], 300), mask)
    uncertain = result.uncertain_split_percent
    assert result.split_function_percent.left is None
    assert uncertain.left_low < 50 < uncertain.left_high


@pytest.mark.parametrize("seed", range(5))
def test_translation_is_detected_and_corrected(seed):
    rng, (study, mask) = np.random.default_rng(seed), make_renogram()
    frame, step, frames = rng.integers(30, 100), rng.choice([-4, -2, 2, 3], 2), study.frames.copy()
    frames[frame:] = np.roll(frames[frame:], step, axis=(1, 2))
    result = measure_renogram(replace(study, frames=rng.poisson(frames)), mask)
    (shift,) = result.shifts
    assert (shift.down_mm, shift.right_mm) == pytest.approx(4 * step, abs=1)
    assert (result.half_time_min.left, result.half_time_min.right) == pytest.approx((5, 10), rel=0.08)


@pytest.mark.parametrize("disease", ["dilated", "duplex"])
def test_output_efficiency_of_a_simulated_diseased_kidney(disease):
    simulated = simulate_study(2_000_005, tracer="mag3", name="paper", matrix=128, transplant=False, disease=disease)
    actual = measure_renogram(simulated.study, simulated.mask).output_efficiency_20min_percent
    expected = simulated.ground_truth["output_efficiency_20min_percent"]
    assert (actual.left, actual.right) == pytest.approx((expected["left"], expected["right"]), abs=8)


def test_uptake_window_override_and_geometric_mean():
    study, mask = make_phantom_renogram(make_draining_curve(50, peak_s=120), make_draining_curve(50))
    late = measure_renogram(study.apply_overrides(CaseOverrides.parse({"uptake_window": "120-180"})), mask)
    left, right = (make_draining_curve(50, peak_s)(np.arange(120.5, 180)).mean() for peak_s in (120, 240))
    assert late.split_function_percent.left == pytest.approx(100 * left / (left + right), abs=3)
    anterior = make_phantom_renogram(make_draining_curve(10), make_draining_curve(40))[0].frames[..., ::-1]
    both = replace(
        make_phantom_renogram(make_draining_curve(50), make_draining_curve(50))[0],
        opposite=make_planar_study(anterior, 10, "anterior"),
    )
    assert measure_renogram(both, mask).geometric_split_percent.left == pytest.approx(100 / 3, abs=1)


def test_furosemide_and_a_post_void_image_share_the_studys_clock(tmp_path):
    study, mask = make_phantom_renogram(make_draining_curve(50, peak_s=9999), make_draining_curve(50), early_s=120)
    dynamic = create_nm_dataset(study, "p")
    dynamic.InterventionDrugInformationSequence = [
        create_dataset(InterventionDrugName="Lasix", InterventionDrugStartTime=format_time_of_day(720))
    ]
    later = np.roll(study.frames[-1] * np.where(mask == 1, 0.5, 1) * 6, (7, -3), axis=(0, 1))
    static = create_nm_dataset(make_planar_study(later.reshape(1, 48, 2, 48, 2).sum(axis=(2, 4)), 60, pixel_mm=8), "p")
    static.update({"StudyInstanceUID": dynamic.StudyInstanceUID, "AcquisitionTime": format_time_of_day(1500)})
    save_dicom(tmp_path / "a.dcm", dynamic), save_dicom(tmp_path / "b.dcm", static)
    result = measure_renogram(read_scan(tmp_path), mask)
    assert result.furosemide_min == pytest.approx(10, abs=0.1)
    assert result.post_void_residual_percent.left == pytest.approx(50, abs=4)
    assert result.post_void_nora.left == pytest.approx(result.nora_20min.left / 2, rel=0.1)


def test_static_length_halves_and_displaced_opposite_view():
    _, mask = make_renogram()
    posterior = 2 + np.array([0, 300.0, 100])[mask] * np.where((ROWS < 60) & (mask == 1), 1 / 3, 1)
    anterior = np.roll(posterior, (2, 4), axis=(0, 1))[None, :, ::-1]
    study = make_planar_study(posterior[None], 300, opposite=make_planar_study(anterior, 300, "anterior"))
    result, posterior_only = (measure_renogram(variant, mask) for variant in (study, replace(study, opposite=None)))
    assert result.split_function_percent.left == pytest.approx(posterior_only.split_function_percent.left, abs=0.3)
    assert result.length_mm.left == pytest.approx(100, abs=5)
    assert (result.upper_half_percent.left, result.upper_half_percent.right) == pytest.approx((27, 50), abs=2)


@pytest.mark.parametrize(("top", "takes_both_views"), [(20, True), (2, False)])
def test_pelvic_kidney_uses_the_geometric_mean_mask(top, takes_both_views):
    both_views = np.zeros((32, 32), np.uint8)
    both_views[2:12, 4:10], both_views[top : top + 10, 20:26] = 1, 2
    posterior_mask = both_views.copy()
    posterior_mask[top] *= posterior_mask[top] != 2
    assert recover_pelvic_kidney(posterior_mask, both_views) is (both_views if takes_both_views else posterior_mask)
