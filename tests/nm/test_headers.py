"""Energy windows, pauses, gaps and frame order, as other programs write them."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from custom_nets.errors import InputError
from custom_nets.io.dicom_writer import create_dataset
from custom_nets.nm.renogram import measure_renogram
from tests.builders import make_numbered_nm_dataset, read_scan, save_dicom
from tests.nm.phantoms import get_flag, get_flag_codes, make_renogram


def create_scatter_window():
    limits = create_dataset(EnergyWindowLowerLimit=108, EnergyWindowUpperLimit=126)
    return create_dataset(EnergyWindowRangeSequence=[limits])


def test_syringe_counts_are_those_of_the_photopeak_window(tmp_path):
    dataset = make_numbered_nm_dataset(views=("posterior", "anterior"))
    dataset.EnergyWindowVector, dataset.DetectorVector = dataset.DetectorVector, [1] * 10
    dataset.EnergyWindowInformationSequence.insert(0, create_scatter_window())
    dataset.RadiopharmaceuticalInformationSequence[0].CalibrationDataSequence = [
        create_dataset(EnergyWindowNumber=number, SyringeCounts=counts) for number, counts in ((1, 30000), (2, 60000))
    ]
    assert read_scan(save_dicom(tmp_path / "a.dcm", dataset)).metadata.syringe_cps == 60000


def test_scatter_window_file_is_skipped_beside_the_photopeak_file(tmp_path):
    scatter = make_numbered_nm_dataset(first=50)
    scatter.EnergyWindowInformationSequence = [create_scatter_window()]
    assert get_flag_codes(read_scan(save_dicom(tmp_path / "a.dcm", scatter))) == {"not_photopeak"}
    photopeak_path = save_dicom(tmp_path / "b.dcm", make_numbered_nm_dataset())
    assert read_scan(tmp_path).sources == (photopeak_path,)


@pytest.mark.parametrize("recorded_fraction", [0.8, 0.4])
def test_pauses_between_frames_change_no_value(recorded_fraction):
    study, mask = make_renogram()
    starts_s, durations_s = study.starts_s + 5 * (1 - recorded_fraction), study.durations_s * recorded_fraction
    paused = replace(study, frames=study.frames * recorded_fraction, starts_s=starts_s, durations_s=durations_s)
    expected, actual = measure_renogram(study, mask), measure_renogram(paused, mask)
    assert actual.split_function_percent.left == pytest.approx(60, abs=0.1)
    assert actual.nora_20min.left == pytest.approx(expected.nora_20min.left, rel=0.01)


@pytest.mark.parametrize(("delay_s", "cause", "start_s"), [(30, "cumulative", 30), (50, "gap", 80)])
def test_long_phase_delay_is_flagged_until_durations_are_specified(tmp_path, delay_s, cause, start_s):
    dataset = make_numbered_nm_dataset((10, 10, 10, 20, 20))
    dataset.PhaseInformationSequence[1].PhaseDelay = 1000 * delay_s
    study = read_scan(path := save_dicom(tmp_path / "a.dcm", dataset))
    assert get_flag(study, "timing_gap").parameters["cause"] == cause
    assert study.starts_s[3] == start_s
    assert read_scan(path, frame_durations="3x10,2x20").flags == ()


def test_gap_in_the_uptake_window_names_the_remedy():
    study, mask = make_renogram()
    with_gap = replace(study, starts_s=study.starts_s + 45 * (study.starts_s > 75))
    assert "--frame-durations" in measure_renogram(with_gap, mask).split_function_percent.reason


@pytest.mark.parametrize("step", [1, -1])
def test_frames_and_rows_reversed_by_dcm2niix_are_restored(healthy, tmp_path, step):
    frames = healthy.study.frames
    nib.save(nib.Nifti1Image(frames[::step, ::step].T, None), tmp_path / "study.nii")
    study = read_scan(tmp_path / "study.nii", modality="nm", view="posterior")
    assert np.array_equal(study.to_canonical(study.frames), frames)
    assert ("frames_reversed" in get_flag_codes(study)) == (step == -1)


def test_mirrored_override_cannot_contradict_the_orientation_tags(tmp_path):
    with pytest.raises(InputError, match="mirrored is true"):
        read_scan(save_dicom(tmp_path / "a.dcm", make_numbered_nm_dataset()), mirrored=True)
