"""Each CT measurement of a phantom equals its analytic value, under gantry tilt, obliquity and uneven steps."""

from dataclasses import astuple

import numpy as np
import pytest

from custom_nets.ct.measurements.diameters import compute_axial_diameter_mm
from custom_nets.ct.measurements.kidney_components import Region
from custom_nets.ct.measurements.measure import measure_ct
from custom_nets.ct.voxel_geometry import find_bounding_box
from tests.kidney_phantom import (
    RADII,
    RIGHT_RADII,
    SINUS_RADII,
    Mass,
    compute_ellipsoid_ml,
    compute_voxel_centres_mm,
    make_kidney_phantom,
    sample_grid,
)

TUMOUR, CYST = Mass(2, (0, 34, 0), 15, 90), Mass(3, (0, 0, -39), 9, 10)
GEOMETRIES = {
    "axial": {},
    "tilt_3": {"tilt_deg": 3},
    "tilt_-25": {"tilt_deg": -25},
    "uneven": {"is_uneven": True},
    "oblique": {"is_oblique": True, "seed": 1},
    "tilt_uneven": {"tilt_deg": 12, "is_uneven": True},
    "oblique_uneven": {"is_oblique": True, "is_uneven": True, "seed": 2},
    "tilt_oblique_uneven": {"tilt_deg": 8, "is_oblique": True, "is_uneven": True, "seed": 3},
}


@pytest.fixture(scope="module", params=GEOMETRIES)
def phantom(request):
    scan, mask = make_kidney_phantom([TUMOUR, CYST], **GEOMETRIES[request.param])
    scan.hu[mask == 2] += np.random.default_rng(0).normal(0, 12, (mask == 2).sum()).round().astype(np.int16)
    return scan, mask


@pytest.fixture(scope="module")
def result(phantom):
    return measure_ct(*phantom)


@pytest.fixture(scope="module")
def exophytic_fraction():
    points_mm = np.random.default_rng(0).uniform(-15, 15, (200_000, 3))
    points_mm = points_mm[np.linalg.norm(points_mm, axis=1) < 15] + TUMOUR.offset_mm
    return (np.linalg.norm(points_mm / RADII, axis=1) > 1).mean()


def test_kidney_volumes(result, exophytic_fraction):
    sinus_ml, cyst_ml, tumour_ml = map(compute_ellipsoid_ml, (SINUS_RADII, 9, 15))
    left_ml = compute_ellipsoid_ml(RADII) - sinus_ml - (1 - exophytic_fraction) * tumour_ml - cyst_ml
    right_ml = compute_ellipsoid_ml(RIGHT_RADII) - sinus_ml
    assert result.kidneys["left"].parenchyma_ml == pytest.approx(left_ml, rel=0.01)
    assert result.kidneys["right"].parenchyma_ml == pytest.approx(right_ml, rel=0.01)
    assert result.kidneys["left"].share_percent == pytest.approx(100 * left_ml / (left_ml + right_ml), abs=0.3)
    assert astuple(result.volume_ml)[:3] == pytest.approx((left_ml + cyst_ml, right_ml, tumour_ml), rel=0.02)
    assert result.both_kidneys_ml == pytest.approx(left_ml + cyst_ml + right_ml, rel=0.01)


@pytest.mark.parametrize(("side", "length_mm", "mean_hu"), [("left", 110, 160), ("right", 96, 150)])
def test_kidney_length_and_attenuation(result, side, length_mm, mean_hu):
    assert result.kidneys[side].length_mm == pytest.approx(length_mm, abs=3)
    assert result.kidneys[side].mean_hu == pytest.approx(mean_hu)


@pytest.mark.parametrize(
    ("kind", "mass", "sinus_distance_mm", "position_percent", "sd_hu", "score"),
    [("tumours", TUMOUR, 10, 50, 12, (6, 1, 1, 1, "a", 3)), ("cysts", CYST, 8, 14.5, 0, (6, 1, 3, 1, "x", 1))],
    ids=["tumour", "cyst"],
)
def test_lesion_measurements(phantom, result, kind, mass, sinus_distance_mm, position_percent, sd_hu, score):
    (lesion,) = getattr(result, kind)
    assert lesion.side == "left"
    assert phantom[1][lesion.voxel] == mass.label
    assert lesion.volume_ml == pytest.approx(compute_ellipsoid_ml(mass.radii_mm), rel=0.03)
    assert lesion.longest_diameter_mm == pytest.approx(2 * mass.radii_mm, abs=1.2)
    assert lesion.axial_diameter_mm == pytest.approx(2 * mass.radii_mm, abs=1.2)
    assert lesion.mean_hu == pytest.approx(mass.hu, abs=0.7)
    assert lesion.sd_hu == pytest.approx(sd_hu, abs=0.7)
    assert lesion.sinus_distance_mm == pytest.approx(sinus_distance_mm + 1, abs=2)
    assert lesion.position_percent == pytest.approx(position_percent, abs=2)
    assert astuple(lesion.renal_score) == score


def test_exophytic_percent(result, exophytic_fraction):
    assert result.tumours[0].exophytic_percent == pytest.approx(100 * exophytic_fraction, abs=7)
    assert result.cysts[0].exophytic_percent == 0


def test_contrast_phase(result):
    assert result.contrast_phase == "nephrographic"


def test_only_uneven_spacing_is_flagged(phantom, result):
    assert [flag.code for flag in result.flags] == ([] if phantom[0].grid.positions is None else ["uneven_spacing"])


@pytest.mark.parametrize("seed", range(40))
def test_axial_diameter_of_an_ellipsoid_is_within_one_voxel_at_each_end(seed):
    rng = np.random.default_rng(seed)
    pixel_mm, step_mm, radii_mm = rng.uniform(1, 2), rng.uniform(2, 5), rng.uniform(9, 28, 3)
    geometry = {"tilt_deg": rng.uniform(-25, 25) / rng.choice([1, 8]), "is_oblique": seed % 2, "is_uneven": seed % 3}
    grid = sample_grid((100, 100, 100), (pixel_mm, pixel_mm, step_mm), seed=seed, **geometry)
    inside = np.linalg.norm((compute_voxel_centres_mm(grid) - [0, -20, 0]) / radii_mm, axis=-1) < 1
    box = find_bounding_box(inside)
    actual_mm = compute_axial_diameter_mm(Region(box, inside[box], grid))
    assert -2 * pixel_mm < actual_mm - 2 * radii_mm[:2].max() < pixel_mm
