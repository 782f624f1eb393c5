from dataclasses import replace

import numpy as np
import pytest

from custom_nets.errors import InputError
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.renogram import gfr, measure_renogram
from custom_nets.nm.renogram.curves import create_curve
from tests.builders import make_draining_curve, make_phantom_renogram, make_planar_study
from tests.nm.phantoms import get_flag_codes, make_renogram

ADULT = CaseOverrides(
    tracer="dtpa", age_years=50, weight_kg=70, height_cm=170, syringe_cps=260_000, residual_cps=10_000
)


def test_analytic_curves_give_their_known_indices():
    result = measure_renogram(*make_renogram(durations_s=(10,) * 190))
    assert not result.flags
    assert result.split_function_percent.left == pytest.approx(60, abs=0.01)
    assert result.patlak_split_percent.left == pytest.approx(60, abs=0.1)
    assert result.patlak_r_squared.left > 0.999
    assert (result.time_to_peak_min.left, result.time_to_peak_min.right) == pytest.approx((4, 6), abs=0.2)
    assert (result.half_time_min.left, result.half_time_min.right) == pytest.approx((5, 10), rel=0.06)
    curve, early, late = make_draining_curve(60), np.arange(60.5, 120), np.arange(1140.5, 1200)
    assert result.ratio_20min_to_peak.left == pytest.approx(curve(late).mean() / curve(240), rel=0.05)
    assert result.nora_20min.left == pytest.approx(curve(late).mean() / curve(early).mean(), rel=0.02)
    input_cps = 60 * (1 - np.exp(-late / 300))
    assert result.output_efficiency_20min_percent.left == pytest.approx(
        100 * (1 - curve(late).mean() / input_cps.mean()), abs=0.3
    )


def test_diuretic_indices_match_the_analytic_washout():
    compute_retention = lambda t: make_draining_curve(50, half_time_s=1e9)(t) * 0.5 ** (np.maximum(t - 600, 0) / 240)  # noqa: E731
    result = measure_renogram(
        *make_phantom_renogram(
            compute_retention, make_draining_curve(50, peak_s=9999), metadata=CaseOverrides(furosemide_min=10)
        )
    )
    assert result.diuretic_half_time_min.left == pytest.approx(4, abs=0.2)
    assert result.diuretic_washout_10min_percent.left == pytest.approx(100 * (1 - 0.5 ** (570 / 240)), abs=1)
    assert result.diuretic_half_time_min.right is None
    assert "Not reached" in result.diuretic_half_time_min.reason


def test_a_camera_started_early_changes_nothing(healthy):
    study = healthy.study
    early = make_planar_study(
        np.concatenate([np.zeros((3, 128, 128)), study.frames]),
        [20, 20, 20, *study.durations_s],
        pixel_mm=study.pixel_mm[0],
    )
    first, second = (
        measure_renogram(replace(variant, decay_corrected=True), healthy.mask) for variant in (study, early)
    )
    assert second.time_zero_s == pytest.approx(first.time_zero_s + 60)
    assert second.split_function_percent.left == pytest.approx(first.split_function_percent.left)
    assert second.time_to_peak_min.left == pytest.approx(first.time_to_peak_min.left)
    assert np.allclose(select_key_frames(study, 3), select_key_frames(early, 3), atol=0.01)


@pytest.mark.parametrize("durations_s", [(2,) * 30 + (20,) * 60, (10,) * 180, (60,) * 100])
def test_the_split_does_not_depend_on_the_protocol(durations_s):
    assert measure_renogram(
        *make_renogram(durations_s=durations_s, early_s=60)
    ).split_function_percent.left == pytest.approx(60, abs=0.1)


def test_a_mirrored_study_swaps_its_sides(healthy):
    mirrored = replace(healthy.study, frames=healthy.study.frames[..., ::-1])
    swapped = np.array([0, 2, 1], dtype=np.uint8)[healthy.mask[:, ::-1]]
    first, second = (
        result.split_function_percent
        for result in (measure_renogram(healthy.study, healthy.mask), measure_renogram(mirrored, swapped))
    )
    assert first.left == pytest.approx(second.right, abs=0.1)
    assert first.left + first.right == pytest.approx(100)
    assert first.left == pytest.approx(healthy.ground_truth["detected_share_percent"]["left"], abs=3)


def test_static_views_give_their_geometric_mean():
    _, mask = make_renogram()
    posterior, anterior = (np.array([2.0, 2 + left, 2 + right])[mask][None] for left, right in ((400, 100), (100, 900)))
    study = make_planar_study(posterior, 300, opposite=make_planar_study(anterior[..., ::-1], 300, "anterior"))
    assert measure_renogram(study, mask).split_function_percent.left == pytest.approx(40)
    assert measure_renogram(replace(study, opposite=None), mask).split_function_percent.left == pytest.approx(80)


def test_gates_arithmetic():
    depths = gfr.estimate_taylor_depths_cm(70, 170, 50)
    assert (depths["right"], depths["left"]) == pytest.approx((7.25, 7.07), abs=0.005)
    starts_s, durations_s = np.arange(0, 200, 20.0), np.full(10, 20.0)
    curves = {
        side: create_curve(
            20 * 2500 * percent * np.exp(-0.153 * depths[side]) * np.ones(10), np.ones(10), starts_s, durations_s, False
        )
        for side, percent in (("left", 6), ("right", 4))
    }
    result = gfr.compute_gates_gfr(lambda: curves, ADULT, "posterior")
    assert (result.total, result.left) == pytest.approx((91.30, 0.6 * 91.30), abs=0.005)
    assert result.total_per_1_73_m2 == pytest.approx(91.30 * 1.73 / 1.81, abs=0.05)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"tracer": "mag3"}, "for DTPA"),
        ({"tracer": None}, "unknown"),
        ({"age_years": None}, "age"),
        ({"age_years": 6}, "measured depths"),
        ({"syringe_cps": None}, "syringe"),
        ({"height_cm": None}, "height_cm"),
    ],
)
def test_gfr_is_suppressed_without_required_metadata(change, reason):
    assert measure_renogram(*make_renogram(metadata=ADULT)).gfr_ml_min.total > 0
    result = measure_renogram(*make_renogram(metadata=replace(ADULT, **change))).gfr_ml_min
    assert result.total is None
    assert reason in result.reason


def test_short_study_has_no_split_and_untimed_study_raises():
    study, mask = make_renogram(durations_s=(10,) * 9)
    split = measure_renogram(study, mask).split_function_percent
    assert split.left is None
    assert "do not cover 1 to 2 min" in split.reason
    with pytest.raises(InputError, match="--frame-durations"):
        measure_renogram(replace(study, starts_s=None, durations_s=None), mask)


def shift_late_frames(study, mask):
    frames = study.frames.copy()
    frames[60:] = np.roll(frames[60:], 4, axis=1)
    return replace(study, frames=frames), mask


def generate_flagged_inputs():
    study, mask = make_renogram()
    noisy = np.random.default_rng(0).poisson(study.frames / 5000)
    yield "movement", shift_late_frames(study, mask), None
    yield "low_counts", (replace(study, frames=noisy), mask), None
    yield "cut_by_edge", (replace(study, frames=study.frames[:, :64]), mask[:64]), "split_function_percent"
    yield "poor_contrast", make_phantom_renogram(make_draining_curve(60), make_draining_curve(3)), None
    yield "missed_bolus", make_renogram(early_s=-300), "split_function_percent"
    yield "side_not_found", (study, mask * (mask == 2)), "time_to_peak_min"
    yield "not_renal", (study, 0 * mask), "split_function_percent"
    yield "not_renal", make_phantom_renogram(make_draining_curve(0), make_draining_curve(0)), "split_function_percent"
    yield (
        "methods_disagree",
        make_phantom_renogram(make_draining_curve(50), lambda t: make_draining_curve(50)(t) + 12 * np.exp(-t / 300)),
        None,
    )


@pytest.mark.parametrize(("code", "inputs", "suppressed_key"), list(generate_flagged_inputs()))
def test_quality_flags(code, inputs, suppressed_key):
    result = measure_renogram(*inputs)
    assert code in get_flag_codes(result)
    assert suppressed_key is None or getattr(result, suppressed_key).left is None


def test_patlak_needs_the_heart():
    assert measure_renogram(*make_renogram(heart=False)).patlak_split_percent.reason == "The heart is out of view."
