"""Enhanced CT: single files, concatenations, and files with several passes."""

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import uid

from custom_nets import api
from custom_nets.cases.discovery import find_cases
from custom_nets.errors import InputError
from custom_nets.io.dicom_writer import create_dataset
from custom_nets.modality_registry import CaseOverrides
from tests.builders import read_result, read_scan, read_sorted_slices, save_dicom, write_torso_series

HEIGHTS_MM = range(-60, 61, 15)
FUNCTIONAL_GROUPS = {
    "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PlanePositionSequence": ["ImagePositionPatient"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
}


def create_functional_groups(dataset, sequences):
    return create_dataset(
        **{
            sequence: [create_dataset(**{keyword: dataset.get(keyword) for keyword in FUNCTIONAL_GROUPS[sequence]})]
            for sequence in sequences
        }
    )


def create_enhanced_dataset(slices, frame_contents=None, **tags):
    dataset = pydicom.dcmread(slices[0].filename)
    sequences = list(FUNCTIONAL_GROUPS)
    dataset.SharedFunctionalGroupsSequence = [create_functional_groups(dataset, sequences[:2])]
    dataset.PerFrameFunctionalGroupsSequence = [create_functional_groups(frame, sequences[2:]) for frame in slices]
    for groups, content in zip(dataset.PerFrameFunctionalGroupsSequence, frame_contents or (), strict=False):
        groups.FrameContentSequence = [create_dataset(**content)]
    for keyword in sum(FUNCTIONAL_GROUPS.values(), []):
        del dataset[keyword]
    dataset.update({"SOPClassUID": uid.EnhancedCTImageStorage, "SOPInstanceUID": uid.generate_uid()})
    dataset.update({"NumberOfFrames": len(slices), "PixelData": b"".join(frame.PixelData for frame in slices)} | tags)
    return dataset


def write_single_file(directory, slices):
    save_dicom(directory / "a.dcm", create_enhanced_dataset(slices[::-1]))


def write_concatenation(directory, slices):
    for offset in (0, 4, 8):
        tags = {"ConcatenationUID": "1.2.3", "InConcatenationTotalNumber": 3, "ConcatenationFrameOffsetNumber": offset}
        save_dicom(directory / f"{9 - offset}.dcm", create_enhanced_dataset(slices[offset : offset + 4], **tags))


def write_two_passes(directory, slices, keyword="TemporalPositionIndex"):
    """The frames alternate between the passes, and the second pass is 10 HU higher."""
    frames = [pydicom.dcmread(frame.filename) for frame in slices for _ in range(2)]
    for frame in frames[1::2]:
        frame.RescaleIntercept += 10
    contents = [{keyword: "12"[index % 2] if keyword == "StackID" else 1 + index % 2} for index in range(len(frames))]
    save_dicom(directory / "a.dcm", create_enhanced_dataset(frames, contents))


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    """The slices of a classic series, its scan and its mask."""
    directory = tmp_path_factory.mktemp("classic")
    mask = write_torso_series(directory, HEIGHTS_MM, pixel_mm=5)
    return read_sorted_slices(directory), read_scan(directory), mask


@pytest.mark.parametrize("write_files", [write_single_file, write_concatenation])
def test_enhanced_ct_equals_its_classic_series(tmp_path, classic, write_files):
    slices, expected, _ = classic
    write_files(tmp_path, slices)
    actual = read_scan(tmp_path)
    assert np.array_equal(actual.hu, expected.hu)
    assert np.array_equal(actual.grid.affine, expected.grid.affine)


def test_incomplete_concatenation_is_refused(tmp_path, classic):
    write_concatenation(tmp_path, classic[0])
    (tmp_path / "1.dcm").unlink()
    with pytest.raises(InputError, match="one of 3 files of a concatenation"):
        read_scan(tmp_path)


@pytest.mark.parametrize("keyword", ["TemporalPositionIndex", "FrameAcquisitionNumber", "StackID"])
@pytest.mark.parametrize("input_name", ["", "a.dcm"])
def test_each_pass_is_a_case(tmp_path, classic, keyword, input_name):
    slices, expected, _ = classic
    write_two_passes(tmp_path, slices, keyword)
    cases = find_cases([tmp_path / input_name], CaseOverrides())
    offsets_hu = {case.name: np.unique(case.read().hu - expected.hu).tolist() for case in cases}
    assert offsets_hu == {"a_pass1": [0], "a_pass2": [10]}


def test_api_selects_a_pass(tmp_path, classic):
    slices, scan, mask = classic
    write_two_passes(tmp_path, slices)
    nib.save(nib.Nifti1Image(mask, scan.grid.affine), tmp_path / "mask.nii")
    result = api.segment(tmp_path / "a.dcm", mask=tmp_path / "mask.nii", pass_number=2)
    assert result.measurements.kidneys["left"].mean_hu == pytest.approx(190)


@pytest.mark.parametrize("write_files", [write_single_file, write_concatenation, write_two_passes])
def test_dicom_outputs_lie_on_their_frames(tmp_path, kidneyseg, classic, write_files):
    slices, scan, mask = classic
    mask = mask * (np.arange(mask.shape[2]) > 2).astype(np.uint8)  # Asymmetric, so that a reversal shows.
    write_files(tmp_path / "ct", slices)
    nib.save(nib.Nifti1Image(mask, scan.grid.affine), tmp_path / "mask.nii")
    case = find_cases([tmp_path / "ct"], CaseOverrides())[-1]
    options = ["--pass-number", 2] if case.part else []
    code, text = kidneyseg(
        "segment", tmp_path / "ct", "--mask", tmp_path / "mask.nii", "--dicom", *options, "-o", tmp_path / "out"
    )
    assert code == 0, text
    directory = tmp_path / "out" / case.name
    assert read_result(directory)["input"].get("part", "") == case.part
    volume = hd.seg.segread(directory / "segmentation.dcm").get_volume(combine_segments=True)
    actual_mm = volume.map_indices_to_reference(np.argwhere(volume.array)).mean(axis=0)
    assert actual_mm == pytest.approx(scan.grid.to_world_mm(np.argwhere(mask)).mean(axis=0) * [-1, -1, 1], abs=0.01)
    sources = {(source := pydicom.dcmread(path)).SOPInstanceUID: source for path in case.files}
    for contour in pydicom.dcmread(directory / "structures.dcm").ROIContourSequence[0].ContourSequence:
        (image,) = contour.ContourImageSequence
        groups = sources[image.ReferencedSOPInstanceUID].PerFrameFunctionalGroupsSequence[
            image.ReferencedFrameNumber - 1
        ]
        assert groups.PlanePositionSequence[0].ImagePositionPatient[2] == contour.ContourData[2]
