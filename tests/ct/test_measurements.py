from dataclasses import astuple, replace

import numpy as np
import pytest

from custom_nets.ct.measurements.measure import measure_ct
from custom_nets.ct.segmentation.candidates import Candidate, QCMetadata
from tests.kidney_phantom import make_kidney_phantom


def get_flag_codes(result):
    return {flag.code for flag in result.flags}


@pytest.mark.parametrize("geometry", [{}, {"tilt_deg": 3}, {"is_oblique": True, "is_uneven": True, "seed": 4}])
def test_diameters_of_a_tall_tumour(geometry):
    (tumour,) = measure_ct(*make_kidney_phantom([(2, [-25, 0, 0], (10, 14, 30), 90)], **geometry)).tumours
    assert (tumour.axial_diameter_mm, tumour.longest_diameter_mm) == pytest.approx((28, 60), abs=2)


@pytest.mark.parametrize(
    ("offset_mm", "radius_mm", "score"),
    [
        ([0, -19, 0], 12, (9, 1, 2, 3, "p", 3)),
        ([0, 20, 24], 9, (6, 1, 2, 1, "a", 2)),
        ([0, 0, 58], 24, (5, 2, 1, 1, "x", 1)),
        ([-12, 42, 0], 36, (10, 3, 1, 3, "a", 3)),
    ],
)
def test_renal_score_components(offset_mm, radius_mm, score):
    (tumour,) = measure_ct(*make_kidney_phantom([(2, offset_mm, radius_mm, 90)])).tumours
    assert astuple(tumour.renal_score) == score


def test_sinus_inside_the_mask_is_found_and_a_tiny_component_is_not_listed():
    scan, mask = make_kidney_phantom([(2, [0, 34, 0], 15, 90), (2, [0, -20, 0], 1.5, 90)])
    mask[(mask == 0) & (make_kidney_phantom(sinus_hu=0)[0].hu == 0)] = 1
    result = measure_ct(scan, mask)
    assert [round(tumour.sinus_distance_mm) for tumour in result.tumours] in ([10], [11], [12])
    assert result.volume_ml.tumour > result.tumours[0].volume_ml


@pytest.mark.parametrize(
    ("attenuations", "phase"),
    [({"kidney_hu": 35}, "unenhanced"), ({}, "nephrographic"), ({"sinus_hu": 600}, "excretory")],
)
def test_contrast_phase(attenuations, phase):
    result = measure_ct(*make_kidney_phantom(**attenuations))
    assert result.contrast_phase == phase
    assert ("unenhanced" in get_flag_codes(result)) == (phase == "unenhanced")


def test_hypoattenuating_medulla_gives_the_corticomedullary_phase():
    assert measure_ct(*make_kidney_phantom([(1, [0, 0, 0], (22, 20, 42), 70)])).contrast_phase == "corticomedullary"


def test_truncated_kidney_has_no_length_share_or_score():
    scan, mask = make_kidney_phantom([(2, [0, 34, 0], 15, 90)])
    truncated = replace(scan, hu=scan.hu[..., :60], grid=replace(scan.grid, shape=mask[..., :60].shape))
    result = measure_ct(truncated, mask[..., :60])
    left, (tumour,) = result.kidneys["left"], result.tumours
    assert (left.length_mm, left.share_percent, tumour.renal_score) == (None,) * 3
    assert left.reason
    assert tumour.reason


def test_candidate_is_flagged_until_the_mask_contains_it():
    scan, mask = make_kidney_phantom([(2, [0, 34, 0], 15, 90)])
    voxel = measure_ct(scan, mask).tumours[0].voxel
    qc_metadata = QCMetadata(
        (Candidate(kind="tumour", reason_code="low_confidence", doubt="", volume_ml=1.0, voxel=voxel),), view_dice=0.7
    )
    assert get_flag_codes(measure_ct(scan, np.minimum(mask, 1), qc_metadata)) == {"tumour_candidate", "views_disagree"}
    assert get_flag_codes(measure_ct(scan, mask, replace(qc_metadata, view_dice=0.97))) == set()


@pytest.mark.parametrize(
    ("mass", "cause"),
    [((0, [0, 0, 0], (27, 25, 50), -80), "low_solidity"), ((1, [0, 0, 0], (14, 14, 93), 160), "too_long")],
)
def test_implausible_shape_is_flagged(mass, cause):
    flags = measure_ct(*make_kidney_phantom([mass])).flags
    assert [(flag.code, flag.parameters["side"], flag.parameters["cause"]) for flag in flags] == [
        ("odd_shape", "left", cause)
    ]


def test_flat_end_is_flagged():
    scan, mask = make_kidney_phantom()
    mask[..., mask.shape[2] // 2 :] = 0
    assert {(flag.code, flag.parameters["cause"]) for flag in measure_ct(scan, mask).flags} == {
        ("odd_shape", "flat_end")
    }


def test_mass_without_a_kidney_is_flagged_and_not_scored():
    scan, mask = make_kidney_phantom()
    mask[len(mask) // 2 :] *= 2  # As in a mask that numbers the kidneys 1 and 2.
    result = measure_ct(scan, mask)
    assert "lone_mass" in get_flag_codes(result)
    assert result.tumours[0].renal_score is None


@pytest.mark.parametrize("spacing_mm", [(1.5, 1.5, 2.0), (1.2, 1.2, 5.0)])
@pytest.mark.parametrize(("half_width_mm", "expected_mm"), [(1.5, 26), (6, 37)], ids=["spur", "lobule"])
def test_diameters_exclude_a_thin_spur_and_include_a_lobule(spacing_mm, half_width_mm, expected_mm):
    protrusion = (2, [0, 44, 0], (half_width_mm, 14, max(half_width_mm, 3)), 90)
    (tumour,) = measure_ct(*make_kidney_phantom([(2, [0, 34, 0], 13, 90), protrusion], spacing_mm=spacing_mm)).tumours
    assert tumour.axial_diameter_mm == pytest.approx(expected_mm, abs=2.5)
    assert tumour.longest_diameter_mm == pytest.approx(expected_mm, abs=2.5)


def test_excreted_contrast_labelled_as_kidney_gives_the_excretory_phase():
    assert measure_ct(*make_kidney_phantom([(1, [0, 16, 0], 7, 500)])).contrast_phase == "excretory"


@pytest.mark.parametrize(("pocket_hu", "expected_mm"), [(-80, 3), (160, 17)], ids=["fat", "hole_in_the_mask"])
def test_sinus_distance_counts_a_small_pocket_of_fat(pocket_hu, expected_mm):
    scan, mask = make_kidney_phantom([(2, [0, 0, -48], 10, 90), (0, [0, 0, -33], 3, pocket_hu)])
    assert measure_ct(scan, mask).tumours[0].sinus_distance_mm == pytest.approx(expected_mm, abs=2)
