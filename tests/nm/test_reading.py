import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from custom_nets.errors import InputError
from custom_nets.io.dicom_writer import create_dataset
from custom_nets.nm.io.projection_view import parse_view_names
from tests.builders import make_numbered_nm_dataset, read_scan, save_dicom


def get_frame_numbers(study):
    return study.frames[:, -1, -1].tolist()


def test_phases_with_delays_and_pauses_give_true_times(tmp_path):
    dataset = make_numbered_nm_dataset()
    dataset.PhaseInformationSequence[0].PauseBetweenFrames = 500
    dataset.PhaseInformationSequence[1].PhaseDelay = 3000
    study = read_scan(save_dicom(tmp_path / "a.dcm", dataset))
    assert study.starts_s.tolist() == [0, 2.5, 5, 10, 30]
    assert study.durations_s.tolist() == [2, 2, 2, 20, 20]


@pytest.mark.parametrize("seed", range(8))
def test_frames_are_sorted_by_their_vectors(tmp_path, seed):
    dataset = make_numbered_nm_dataset(views=("anterior", "posterior"))
    order = np.random.default_rng(seed).permutation(10)
    dataset.PixelData = dataset.pixel_array[order].tobytes()
    for vector in ("DetectorVector", "PhaseVector", "TimeSliceVector"):
        setattr(dataset, vector, np.array(dataset.get(vector))[order].tolist())
    study = read_scan(save_dicom(tmp_path / "a.dcm", dataset))
    assert (study.view, get_frame_numbers(study), get_frame_numbers(study.opposite)) == (
        "posterior",
        [6, 7, 8, 9, 10],
        [1, 2, 3, 4, 5],
    )
    assert get_frame_numbers(read_scan(tmp_path / "a.dcm", transplant=True)) == [1, 2, 3, 4, 5]


def test_the_photopeak_is_chosen_over_a_scatter_window(tmp_path):
    dataset = make_numbered_nm_dataset(views=("posterior", "anterior"))
    dataset.EnergyWindowVector, dataset.DetectorVector = dataset.DetectorVector, [1] * 10
    scatter = create_dataset(
        EnergyWindowRangeSequence=[create_dataset(EnergyWindowLowerLimit=100, EnergyWindowUpperLimit=125)]
    )
    dataset.EnergyWindowInformationSequence.insert(0, scatter)
    assert get_frame_numbers(read_scan(save_dicom(tmp_path / "a.dcm", dataset))) == [6, 7, 8, 9, 10]


def test_files_per_detector_and_phase_form_one_study(tmp_path):
    for view, offset in (("anterior", 100), ("posterior", 0)):
        save_dicom(tmp_path / f"z_{view}", make_numbered_nm_dataset((2, 2, 2), (view,), first=offset + 1))
        late = make_numbered_nm_dataset((20, 20), (view,), first=offset + 4)
        late.AcquisitionTime = "090010"
        save_dicom(tmp_path / f"a_{view}", late)
    study = read_scan(tmp_path)
    assert (get_frame_numbers(study), study.starts_s.tolist()) == ([1, 2, 3, 4, 5], [0, 2, 4, 10, 30])


def test_conflicting_or_absent_view_evidence_raises(tmp_path):
    dataset = make_numbered_nm_dataset()
    detector = dataset.DetectorInformationSequence[0]
    detector.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    with pytest.raises(InputError, match="conflicting.*--view"):
        read_scan(save_dicom(tmp_path / "a.dcm", dataset))
    del detector.ImageOrientationPatient, detector.ViewCodeSequence, detector.StartAngle
    with pytest.raises(InputError, match="does not specify.*--view"):
        read_scan(save_dicom(tmp_path / "a.dcm", dataset))
    assert not read_scan(tmp_path / "a.dcm", view="anterior").left_on_left


def test_view_override_cannot_contradict_the_header(tmp_path):
    with pytest.raises(InputError, match="no anterior view"):
        read_scan(save_dicom(tmp_path / "a.dcm", make_numbered_nm_dataset()), view="anterior")


def test_head_down_study_is_flipped_to_canonical_orientation(tmp_path):
    dataset = make_numbered_nm_dataset()
    dataset.DetectorInformationSequence[0].ImageOrientationPatient = [1, 0, 0, 0, 0, 1]
    study = read_scan(save_dicom(tmp_path / "a.dcm", dataset))
    assert (study.view, study.to_canonical(np.array([[1, 2], [3, 4]])).tolist()) == ("posterior", [[4, 3], [2, 1]])


def test_post_void_is_not_a_view():
    assert (parse_view_names("ANT post-void"), parse_view_names("Post Lasix"), parse_view_names("DYN_POST")) == (
        {"anterior"},
        set(),
        {"posterior"},
    )


@pytest.mark.parametrize("retained_fraction", [0.02, 0.3, 0.95])
def test_truncated_file_error_names_the_file(tmp_path, retained_fraction):
    path = save_dicom(tmp_path / "cut.dcm", make_numbered_nm_dataset())
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="cut.dcm.*cut short"):
        read_scan(path)


def test_png_and_nifti_give_the_same_frame(tmp_path):
    grey = np.random.default_rng(0).integers(0, 60, (12, 16), dtype=np.uint8)
    grey[0, 0], grey[5, 5:8] = 0, 255
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "rgba.PNG")
    Image.fromarray(255 - grey).save(tmp_path / "on_white.png")
    nib.save(nib.Nifti1Image(grey.T, np.eye(4)), tmp_path / "planar.nii.gz")
    for path in tmp_path.iterdir():
        assert np.array_equal(read_scan(path, modality="nm", view="posterior").frames[0], grey), path


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("elektron_dynamic_view_unknown", "--view"),
        ("mediso_dynamic_no_orientation", "--view"),
        ("siemens_static_two_heads_same_orientation", "conflicting.*--view"),
        ("siemens_whole_body", "whole-body"),
        ("tomographic", "reconstructed tomogram"),
    ],
)
def test_real_headers_that_are_refused(real_data, name, message):
    with pytest.raises(InputError, match=message):
        read_scan(real_data / f"nm-headers/{name}.dcm")


def test_real_headers_that_are_read(real_data):
    directory = real_data / "nm-headers"
    pair = read_scan(directory / "philips_pair")
    assert (pair.source.name, pair.durations_s.tolist(), get_frame_numbers(pair)) == (
        "posterior.dcm",
        [10] * 36,
        list(range(1, 37)),
    )
    assert (
        read_scan(directory / "elektron_dynamic_view_unknown.dcm", view="anterior").durations_s.tolist() == [60] * 100
    )
    mediso = read_scan(directory / "mediso_dynamic_no_orientation.dcm", view="posterior")
    assert (mediso.durations_s.tolist(), mediso.frames.max()) == ([1] * 24, 24)
    adac = read_scan(directory / "adac_static_view_in_image_id.dcm")
    assert (adac.view, len(adac.frames)) == ("posterior", 1)
    assert read_scan(directory / "dynamic_without_timing.dcm", view="posterior").durations_s is None
    assert (
        read_scan(directory / "dynamic_without_timing.dcm", view="posterior", frame_durations="40x2,60x20").starts_s[41]
        == 100
    )
