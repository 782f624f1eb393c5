"""What is not a kidney gets no split function, and a scan that contradicts its header gets no sides."""

from dataclasses import replace

import numpy as np
import pytest

from custom_nets import api
from custom_nets.bundle.model import Model
from custom_nets.cases.datasets import find_labelled_cases
from custom_nets.ct.measurements.measure import measure_ct
from custom_nets.io.dicom_writer import create_dataset
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nm.io.body_part import read_body_part
from custom_nets.nm.io.study import BodyPart
from custom_nets.nm.renogram import measure_renogram
from custom_nets.nm.simulation.other_organs import ORGANS, simulate_non_renal_study
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import read_scan
from tests.nm.phantoms import get_flag_codes


@pytest.fixture(scope="module")
def dmsa():
    return simulate_study(2_000_009, tracer="dmsa", matrix=128, transplant=False, two_heads=True)


@pytest.mark.parametrize("organ", ORGANS)
def test_other_organs_get_no_split(organ):
    model = Model("tamunet_spect")
    for study in (simulate_non_renal_study(seed, organ) for seed in (1, 2)):
        measured = measure_renogram(study, model.predict_mask(study))
        assert measured.split_function_percent.left is None
        assert "not_renal" in get_flag_codes(measured)


def test_a_header_names_its_organ():
    assert read_body_part(create_dataset(StudyDescription="Böbrek", BodyPartExamined="CHEST")) == BodyPart(renal=True)
    assert read_body_part(create_dataset(ProtocolName="DISIDA_60min")) == BodyPart(other="the liver or gallbladder")


def test_non_renal_header_suppresses_all_but_a_typical_kidney_pair(dmsa):
    study = replace(dmsa.study, body_part=BodyPart(other="the thyroid"), metadata=CaseOverrides())
    pair, solitary = (measure_renogram(study, mask) for mask in (dmsa.mask, dmsa.mask * (dmsa.mask == 1)))
    assert pair.split_function_percent.left == pytest.approx(dmsa.ground_truth["activity_share_percent"]["left"], abs=5)
    assert "not_renal" in get_flag_codes(pair)
    assert solitary.split_function_percent.left is None


def test_a_late_static_image_has_no_split(dmsa, tmp_path):
    study = replace(dmsa.study, metadata=CaseOverrides(tracer="mag3"), sources=(tmp_path,))
    late, early = (measure_renogram(replace(study, after_injection_s=time_s), dmsa.mask) for time_s in (1800, 60))
    assert "late_image" in get_flag_codes(late)
    assert late.split_function_percent.left is None
    assert early.split_function_percent.left is not None


def test_swapped_views_and_mislabelled_solitary_kidney_are_flagged(dmsa):
    study = dmsa.study
    swapped = replace(study, frames=study.opposite.frames, opposite=replace(study.opposite, frames=study.frames))
    for scan, mask in ((swapped, np.choose(dmsa.mask[:, ::-1], [0, 2, 1])), (study, 2 * (dmsa.mask == 1))):
        measured = measure_renogram(scan, mask)
        assert measured.split_function_percent.left is None
        assert "sides_in_doubt" in get_flag_codes(measured)
        assert (
            measure_renogram(scan.apply_overrides(CaseOverrides(confirmed=True)), mask).split_function_percent.reason
            is None
        )


@pytest.mark.parametrize(("name", "right_percent"), [("study_2", 50.9), ("study_3", 50.0)])
def test_real_dmsa_split_matches_the_published_value(real_data, name, right_percent):
    measured = api.renogram(real_data / "dmsa-dicom" / name).measurements
    assert measured.split_function_percent.right == pytest.approx(right_percent, abs=2)


def test_real_solitary_left_kidney_has_all_the_function(real_data):
    """The posterior view shows one kidney, opposite the liver. Swapped sides would give 0%."""
    assert api.renogram(real_data / "dmsa-dicom/study_1").measurements.split_function_percent.left == 100


def test_head_ct_skips_the_orientation_check(real_data):
    scan = read_scan(real_data / "ct-dicom/tilted-uneven")
    assert "orientation" not in get_flag_codes(measure_ct(scan, np.zeros(scan.hu.shape, dtype=np.uint8)))


def test_flipped_real_ct_has_no_laterality(real_data):
    case = next(one for one in find_labelled_cases([real_data / "btcv"], CaseOverrides()) if "0010" in one.name)
    mask = case.read_label(scan := case.read())
    assert "orientation" not in get_flag_codes(measure_ct(scan, mask))
    for axes, finding in (((1, 2), "spine"), ((0, 2), "upside down"), ((2,), "liver")):
        hu, classes = (scan.grid.to_native(np.flip(scan.grid.to_canonical(array), axes)) for array in (scan.hu, mask))
        measured = measure_ct(replace(scan, hu=hu), classes)
        assert finding in measured.volume_ml.reason
        assert not measured.kidneys
        assert measured.both_kidneys_ml > 100
    assert measure_ct(replace(scan, hu=hu, confirmed=True), classes).volume_ml.left_kidney
