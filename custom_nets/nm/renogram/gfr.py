"""Gates' glomerular filtration rate from Tc-99m DTPA uptake."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from custom_nets.analysis.result_types import SIDES, NotReportableError
from custom_nets.nm.io.overrides import PlanarOverrides
from custom_nets.nm.renogram.curves import Curve

WINDOW_S = (120.0, 180.0)
ATTENUATION_PER_CM = 0.153
SLOPE, INTERCEPT = 9.8127, -6.82519
MAX_UPTAKE_PERCENT = 25.0
ADULT_YEARS = 18


@dataclass(frozen=True, kw_only=True)
class GFR:
    """In ml/min. `reason` says why a value is None."""

    total: float | None = None
    left: float | None = None
    right: float | None = None
    total_per_1_73_m2: float | None = None
    uptake_percent: float | None = None
    depth_cm: dict[str, float] | None = None
    reason: str | None = None


def estimate_taylor_depths_cm(weight_kg: float, height_cm: float, age_years: float) -> dict[str, float]:
    weight_per_height = weight_kg / height_cm
    return {
        "left": 16.17 * weight_per_height + 0.027 * age_years - 0.94,
        "right": 15.13 * weight_per_height + 0.022 * age_years - 0.077,
    }


def compute_body_surface_m2(weight_kg: float, height_cm: float) -> float:
    return 0.007184 * weight_kg**0.425 * height_cm**0.725


def get_kidney_depths_cm(sides: list[str], metadata: PlanarOverrides, view: str) -> dict[str, float]:
    if metadata.age_years is None:
        raise NotReportableError("The age is unknown (age_years).")
    measured_cm = {"left": metadata.left_depth_cm, "right": metadata.right_depth_cm}
    if all(measured_cm[side] for side in sides):
        return {side: measured_cm[side] or 0 for side in sides}
    if metadata.age_years < ADULT_YEARS or metadata.transplant or view != "posterior":
        raise NotReportableError(
            "Children, transplants and anterior views need measured depths (left_depth_cm, right_depth_cm)."
        )
    if metadata.weight_kg is None or metadata.height_cm is None:
        raise NotReportableError(
            "The kidneys' depth needs weight_kg and height_cm, or left_depth_cm and right_depth_cm."
        )
    estimated_cm = estimate_taylor_depths_cm(metadata.weight_kg, metadata.height_cm, metadata.age_years)
    return {side: measured_cm[side] or estimated_cm[side] for side in sides}


def compute_gates_gfr(compute_curves: Callable[[], dict[str, Curve]], metadata: PlanarOverrides, view: str) -> GFR:
    """`compute_curves` returns the kidney curves, and is called only if `metadata` allows a GFR."""
    if metadata.tracer != "dtpa":
        raise NotReportableError(
            "Gates' method is for DTPA. "
            + (f"The tracer is {metadata.tracer.upper()}." if metadata.tracer else "The tracer is unknown.")
        )
    if metadata.syringe_cps is None or metadata.residual_cps is None:
        raise NotReportableError(
            "The syringe counts before and after the injection are unknown (syringe_cps, residual_cps)."
        )
    if metadata.residual_cps >= metadata.syringe_cps:
        raise NotReportableError("The syringe has no fewer counts after the injection than before.")
    curves = compute_curves()
    depths = get_kidney_depths_cm(list(curves), metadata, view)
    corrected = dict.fromkeys(SIDES, 0.0) | {
        side: max(curve.compute_mean(WINDOW_S), 0) * math.exp(ATTENUATION_PER_CM * depths[side])
        for side, curve in curves.items()
    }
    uptake_percent = 100 * sum(corrected.values()) / (metadata.syringe_cps - metadata.residual_cps)
    total = SLOPE * uptake_percent + INTERCEPT
    if total <= 0 or uptake_percent > MAX_UPTAKE_PERCENT:
        raise NotReportableError(
            f"An uptake of {uptake_percent:.2g}% is outside the formula's range. Are the syringe counts per second?"
        )
    left, right = (total * corrected[side] / sum(corrected.values()) for side in SIDES)
    gfr = GFR(total=total, left=left, right=right, uptake_percent=uptake_percent, depth_cm=depths)
    if metadata.weight_kg is None or metadata.height_cm is None:
        return replace(gfr, reason="Body surface needs weight_kg and height_cm.")
    return replace(
        gfr, total_per_1_73_m2=total * 1.73 / compute_body_surface_m2(metadata.weight_kg, metadata.height_cm)
    )
