"""The renogram's errors on new simulated patients, from automatic masks: python -m tools.measure_renograms."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
from tqdm import trange

from custom_nets.analysis.result_types import NotReportableError
from custom_nets.bundle.evaluate import FIRST_NEW_SEED
from custom_nets.bundle.model import Model
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nm.renogram import Renogram, drainage, gfr, measure_renogram
from custom_nets.nm.renogram.curves import create_curve
from custom_nets.nm.renogram.split_function import Z_95
from custom_nets.nm.simulation.study import SimulatedStudy, simulate_study

STUDY_COUNT = 300
FIRST_SEED = FIRST_NEW_SEED + 2000  # No limit was chosen on these.
DISEASES = (None, None, "dilated", None, None, "duplex", None, None, "dilated", None, "horseshoe", "duplex")
GATES = CaseOverrides(age_years=50, left_depth_cm=1, right_depth_cm=1, residual_cps=0)
TRUE_UPTAKE_PERCENT = 8.0
UNCERTAINTY_FLAGS = {
    "uneven_background",
    "low_counts",
    "faint_curve",
    "poor_contrast",
    "anterior_view",
    "methods_disagree",
    "side_not_found",
}
errors: dict[str, list[float]] = defaultdict(list)
counts: Counter[str] = Counter()


def record_split_error(simulated: SimulatedStudy, measured: Renogram, is_flagged: bool) -> None:
    if simulated.protocol.transplant:
        return
    actual, expected = measured.split_function_percent.left, simulated.ground_truth["detected_share_percent"]["left"]
    counts["Studies of native kidneys"] += 1
    if actual is None:
        reason = measured.split_function_percent.reason
        counts["Split suppressed"] += 1
        counts.update(f"Split suppressed by {flag.code}" for flag in measured.flags if flag.message == reason)
        return
    error = actual - expected
    counts["Within the 95% interval"] += abs(error) <= Z_95 * (measured.split_uncertainty_points or 0)
    counts["Wrong by 10 points without an uncertainty flag"] += abs(error) > 10 and not is_flagged
    counts["A kidney with 5% of the counts reported as 0%"] += (actual == 0 and expected >= 5) or (
        actual == 100 and expected <= 95
    )
    has_two_kidneys = {1, 2} <= set(np.unique(simulated.mask))
    errors[f"Split, points, {'two kidneys' if has_two_kidneys else 'one kidney'}"].append(error)
    if has_two_kidneys and not is_flagged:
        errors["Split, points, two kidneys, no uncertainty flag"].append(error)


def measure_study(simulated: SimulatedStudy, mask: np.ndarray) -> None:
    study, ground_truth = simulated.study, simulated.ground_truth
    starts_s, durations_s = study.starts_s - ground_truth["arrival_s"], study.durations_s
    curves = {
        side: create_curve(cps * durations_s, 1e-6 * durations_s, starts_s, durations_s, correct_decay=True)
        for side, cps in ground_truth["kidney_cps"].items()
    }
    if study.metadata.tracer == "dtpa":  # A syringe that makes the true uptake a known percentage.
        true_cps = sum(curve.compute_mean(gfr.WINDOW_S) for curve in curves.values()) * np.exp(gfr.ATTENUATION_PER_CM)
        study = study.apply_overrides(replace(GATES, syringe_cps=100 * true_cps / TRUE_UPTAKE_PERCENT))
    measured = measure_renogram(study, mask)
    is_flagged = any(flag.code in UNCERTAINTY_FLAGS for flag in measured.flags)
    record_split_error(simulated, measured, is_flagged)
    if uptake_percent := measured.gfr_ml_min.uptake_percent:
        errors["Counts for GFR, %"].append(100 * (uptake_percent / TRUE_UPTAKE_PERCENT - 1))
    for side, expected in ground_truth["output_efficiency_20min_percent"].items():
        if (actual := getattr(measured.output_efficiency_20min_percent, side)) is not None:
            errors["Output efficiency, points"].append(actual - expected)
            counts["Output efficiency wrong by 15 without an uncertainty flag"] += (
                abs(actual - expected) > 15 and not is_flagged
            )
        with suppress(NotReportableError):
            if (expected := drainage.compute_half_time_min(curves[side])) < 20 and (
                actual := getattr(measured.half_time_min, side)
            ):
                errors[f"Half-time, %, {'moved' if ground_truth['movement'] else 'still'}"].append(
                    100 * (actual / expected - 1)
                )


def main() -> None:
    model = Model("tamunet_spect")
    for number in trange(STUDY_COUNT, disable=None):
        moves_mm = 5 + number % 16 if number % 5 < 2 else 0
        simulated = simulate_study(FIRST_SEED + number, disease=DISEASES[number % len(DISEASES)], moves_mm=moves_mm)
        measure_study(simulated, model.predict_mask(simulated.study))
    print(f"{STUDY_COUNT} simulated studies.", *(f"{title}: {count}" for title, count in counts.items()), sep="\n")
    for title, values in sorted(errors.items()):
        magnitudes = np.abs(values)
        print(
            f"{title}: n {len(magnitudes)}, bias {np.mean(values):.1f}, mean {magnitudes.mean():.2f}, "
            f"median {np.median(magnitudes):.1f}, {(magnitudes <= 5).mean():.1%} within 5"
        )


if __name__ == "__main__":
    main()
