"""Which files make a study, and which side each shows."""

import nibabel as nib
import numpy as np
import pytest
from pydicom.uid import generate_uid

from custom_nets.cases.discovery import find_cases
from custom_nets.errors import InputError
from custom_nets.io.dicom_writer import create_dataset
from custom_nets.io.raster_images import write_palette_mask
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nm.io.masks import read_planar_mask
from custom_nets.nm.simulation.dicom_writer import create_nm_dataset, format_time_of_day
from tests.builders import make_planar_study, read_scan, save_dicom
from tests.nm.phantoms import get_flag_codes

POSTERIOR_COSINES, ANTERIOR_COSINES = [-1, 0, 0, 0, 0, -1], [1, 0, 0, 0, 0, -1]


def create_series(level=5, frames=1, start_s=0, injected_s=0, detectors=({"StartAngle": 0},), **tags):
    """Uniform frames of 60 s. Each further detector has one more count per pixel."""
    studies = [make_planar_study(np.full((frames, 8, 8), level + index), 60) for index in range(len(detectors))]
    dataset = create_nm_dataset(
        make_planar_study(studies[0].frames, 60, opposite=(studies[1:] or [None])[0]), "p", injected_s
    )
    dataset.update({"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": generate_uid(), "SeriesDescription": ""})
    dataset.update(
        {
            "AcquisitionTime": format_time_of_day(start_s),
            "DetectorInformationSequence": [create_dataset(**item) for item in detectors],
        }
    )
    dataset.update(tags)
    return dataset


def write_directory(directory, *datasets):
    for number, dataset in enumerate(datasets):
        save_dicom(directory / f"{number}.dcm", dataset)
    return directory


@pytest.mark.parametrize(
    "other",
    [
        {"detectors": [{"StartAngle": 315}]},
        {"detectors": [{"StartAngle": 135}, {"StartAngle": 315}]},
        {"detectors": [{"ImageOrientationPatient": POSTERIOR_COSINES}], "SeriesDescription": "Left posterior oblique"},
        {"detectors": [{}]},
        {"detectors": [{"StartAngle": 0, "CollimatorType": "PINH"}]},
        {"ImageID": "Syringe"},
        {"ImageType": ["DERIVED", "SECONDARY", "STATIC", "SCREEN SAVE"]},
        {"ImageType": ["DERIVED", "PRIMARY", "STATIC"]},
        {"ImageType": ["ORIGINAL", "PRIMARY", "TOMO"]},
    ],
)
def test_auxiliary_images_are_skipped_in_a_static_study(tmp_path, other):
    straight = create_series(detectors=({"StartAngle": 180}, {"StartAngle": 360}))
    warnings = []
    (case,) = find_cases(
        [write_directory(tmp_path, create_series(90, start_s=300, **other), straight)],
        CaseOverrides(),
        on_warning=warnings.append,
    )
    study = case.read()
    assert (study.view, study.frames.max(), study.opposite.frames.max(), study.flags) == ("posterior", 6, 5, ())
    assert "0.dcm" in str([*warnings, *study.unused_files])


def test_static_image_in_a_sibling_directory_is_the_post_void_image(tmp_path):
    save_dicom(tmp_path / "flow/a.dcm", create_series(frames=4))
    save_dicom(tmp_path / "late/b.dcm", create_series(start_s=600))
    study = read_scan(tmp_path)
    assert len(study.frames) == 4
    assert study.post_void.starts_s.tolist() == [600]


@pytest.mark.parametrize(
    ("later", "frames"),
    [
        ({"level": 9}, 7),
        ({"level": 9, "injected_s": 600}, 7),
        ({"level": 30}, 4),
        ({"level": 13, "injected_s": 600}, 4),
        ({"level": 9, "AcquisitionDate": "20000102"}, 4),
    ],
)
def test_only_phases_of_one_injection_are_joined(tmp_path, later, frames):
    first = create_series(10, frames=4, AcquisitionDate="20000101")
    study = read_scan(write_directory(tmp_path, first, create_series(frames=3, start_s=600, **later)))
    assert len(study.frames) == frames
    assert ("other_injection" in get_flag_codes(study)) == (frames == 4)


@pytest.mark.parametrize(("unit", "counts"), [("{counts}", 2.5), ("{counts}/s", 150)])
def test_real_world_values_are_counts(tmp_path, unit, counts):
    mapping = create_dataset(RealWorldValueSlope=0.5, MeasurementUnitsCodeSequence=[create_dataset(CodeValue=unit)])
    assert (
        read_scan(write_directory(tmp_path, create_series(RealWorldValueMappingSequence=[mapping]))).frames.max()
        == counts
    )


@pytest.mark.parametrize(
    ("head", "tags", "message"),
    [
        ({"StartAngle": 0}, {"ImageID": "ANT"}, "Start Angle indicates posterior, Image ID 'ANT' indicates anterior"),
        ({"StartAngle": 180}, {"PatientOrientation": ["R", "F"]}, "Patient Orientation indicates posterior"),
        (
            {"ViewCodeSequence": [create_dataset(CodeValue="399348003", CodeMeaning="antero-posterior")]},
            {},
            "does not specify",
        ),
    ],
)
def test_ambiguous_view_error_names_the_tags(tmp_path, head, tags, message):
    with pytest.raises(InputError, match=message):
        read_scan(write_directory(tmp_path, create_series(detectors=[head], **tags)))


def test_view_override_does_not_resolve_mirroring(tmp_path):
    write_directory(tmp_path, create_series(detectors=[{"StartAngle": 0, "ImageOrientationPatient": ANTERIOR_COSINES}]))
    with pytest.raises(InputError, match="--mirrored"):
        read_scan(tmp_path, view="posterior")
    assert [
        read_scan(tmp_path, view="posterior", mirrored=is_mirrored).left_on_left for is_mirrored in (True, False)
    ] == [
        False,
        True,
    ]


def test_two_static_frames_or_files_without_views_are_not_added_up(tmp_path):
    with pytest.raises(InputError, match="do not specify their views"):
        read_scan(
            write_directory(
                tmp_path / "a", create_series(detectors=[{}]), create_series(6, start_s=300, detectors=[{}])
            ),
            view="posterior",
        )
    with pytest.raises(InputError, match="2 static frames"):
        read_scan(write_directory(tmp_path / "b", create_series(frames=2, ImageType=["ORIGINAL", "PRIMARY", "STATIC"])))


@pytest.mark.parametrize("seed", range(8))
def test_planar_mask_is_aligned_by_its_affine_in_any_axis_order(tmp_path, seed):
    rng, mask = np.random.default_rng(seed), np.zeros((8, 8), dtype=np.uint8)
    mask[1:3, 1], mask[4:7, 5:7] = 1, 2
    coronal = np.array([[4, 0, 0, 0], [0, 0, 1, 0], [0, -4, 0, 0], [0, 0, 0, 1]])
    order = [(0, 1, 2), (1, 0, 2), (0, 2, 1)][seed % 3]
    reoriented = nib.Nifti1Image(mask.T[..., None], coronal).as_reoriented(np.c_[order, rng.choice([-1, 1], 3)])
    nib.save(reoriented, tmp_path / "mask.nii")
    assert np.array_equal(
        read_planar_mask(tmp_path / "mask.nii", read_scan(save_dicom(tmp_path / "a.dcm", create_series()))), mask
    )


def test_a_mask_with_swapped_labels_is_refused_unless_confirmed(tmp_path):
    mask = np.zeros((8, 8), dtype=np.uint8)
    mask[2:5, 1:3], mask[2:5, 5:7] = 2, 1
    write_palette_mask(tmp_path / "mask.png", mask)
    with pytest.raises(InputError, match="on the patient's right"):
        read_planar_mask(tmp_path / "mask.png", read_scan(save_dicom(tmp_path / "a.dcm", create_series())))
    assert np.array_equal(read_planar_mask(tmp_path / "mask.png", read_scan(tmp_path / "a.dcm", confirmed=True)), mask)
