import json

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from custom_nets.cases.datasets import find_labelled_cases
from custom_nets.cases.discovery import find_cases
from custom_nets.cases.overrides_csv import read_overrides_csv
from custom_nets.cases.splits import read_split, split_patients
from custom_nets.errors import InputError
from custom_nets.io.csv_tables import read_table, write_table
from custom_nets.io.raster_images import PALETTE, write_palette_mask
from custom_nets.modality_registry import CaseOverrides
from custom_nets.nm.io.masks import read_2d_mask
from tests.builders import make_numbered_nm_dataset, make_torso_nifti, save_dicom, write_kits_dataset

MASK = np.zeros((8, 8), dtype=np.uint8)
MASK[1:4, 1:3], MASK[2:6, 5:7] = 1, 2


def test_masks_as_editors_save_them(tmp_path):
    grey = np.array([0, 128, 255], dtype=np.uint8)[MASK]
    write_palette_mask(tmp_path / "ours.png", MASK)
    Image.fromarray(MASK).save(tmp_path / "indices.PNG")
    Image.fromarray(grey).convert("RGB").save(tmp_path / "grey.png")
    colours = Image.fromarray(np.array(PALETTE, dtype=np.uint8)[MASK])
    colours.convert("RGBA").save(tmp_path / "colours.png")
    colours.quantize(3).save(tmp_path / "reordered_palette.png")
    nib.save(nib.Nifti1Image(MASK.T.astype(float), np.eye(4)), tmp_path / "float.nii.gz")
    shapes = [
        {"label": "Left_Kidney", "points": [[1, 1], [2, 1], [2, 3], [1, 3]]},
        {"label": "right", "shape_type": "rectangle", "points": [[6, 5], [5, 2]]},
    ]
    (tmp_path / "labelme.json").write_text(
        json.dumps({"shapes": shapes, "imageWidth": 8, "imageHeight": 8}), encoding="utf-8-sig"
    )
    for path in tmp_path.iterdir():
        assert np.array_equal(read_2d_mask(path)[0], MASK), path


def test_a_black_and_white_mask_is_ambiguous(tmp_path):
    Image.fromarray((MASK > 0).astype(np.uint8) * 255).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match="contains the values 0, 255"):
        read_2d_mask(tmp_path / "mask.png")


def test_kits_and_nnunet_layouts(tmp_path):
    write_kits_dataset(tmp_path / "kits", 3)
    (tmp_path / "kits/case_09002/segmentation.nii.gz").unlink()
    assert [case.patient for case in find_labelled_cases([tmp_path / "kits"], CaseOverrides())] == [
        "case_09000",
        "case_09001",
    ]
    image, label = make_torso_nifti()
    for path, volume in (
        ("imagesTr/kid_1_0000", image),
        ("imagesTr/kid_2_0000", image),
        ("labelsTr/kid_1", label),
        ("labelsTr/kid_2", label),
        ("imagesTs/kid_3_0000", image),
    ):
        (tmp_path / "nn" / path).parent.mkdir(parents=True, exist_ok=True)
        nib.save(volume, tmp_path / "nn" / f"{path}.nii.gz")
    cases = find_labelled_cases([tmp_path / "nn"], CaseOverrides())
    assert [(case.patient, case.label.name) for case in cases] == [("kid_1", "kid_1.nii.gz"), ("kid_2", "kid_2.nii.gz")]
    (tmp_path / "nn/dataset.json").write_text('{"labels": {"background": 0, "liver": 1}}')
    with pytest.raises(InputError, match="names no kidney"):
        find_labelled_cases([tmp_path / "nn"], CaseOverrides())


def test_frames_of_one_patient_stay_together(tmp_path):
    for name in ("p1_frame1", "p1_frame2", "p2_3", "p2_4", "patient_7"):
        write_palette_mask(tmp_path / "images" / f"{name}.png", MASK)
        write_palette_mask(tmp_path / "masks" / f"{name}.png", MASK)
    save_dicom(tmp_path / "study.dcm", make_numbered_nm_dataset())
    write_palette_mask(tmp_path / "study_mask.png", MASK)
    assert sorted(case.patient for case in find_labelled_cases([tmp_path], CaseOverrides())) == [
        "numbered",
        "p1",
        "p1",
        "p2",
        "p2",
        "patient_7",
    ]


def test_cases_of_one_name_get_separate_names_or_a_refusal(tmp_path):
    for path in ("site1/a.png", "site2/a.png"):
        write_palette_mask(tmp_path / path, MASK)
    assert [case.name for case in find_cases([tmp_path], CaseOverrides())] == ["site1_a", "site2_a"]
    Image.fromarray(MASK).save(tmp_path / "site1/a.jpg")
    with pytest.raises(InputError, match="would both be the case"):
        find_cases([tmp_path], CaseOverrides())


@pytest.mark.parametrize("count", [3, 10, 57])
def test_splits_are_stable_and_folds_test_each_patient_once(count):
    patients = [f"p{number}" for number in range(count)]
    split = split_patients(patients)
    assert split == split_patients(patients[::-1] * 2)
    assert [list(split.values()).count(subset) for subset in ("validation", "test")] == [max(1, round(0.2 * count))] * 2
    tested = [
        patient
        for fold in range(3)
        for patient, subset in split_patients(patients, fold=fold, fold_count=3).items()
        if subset == "test"
    ]
    assert sorted(tested) == sorted(patients)


def test_a_single_held_out_subset_is_scored_and_never_validates():
    split = split_patients("abcdefghij", dict.fromkeys("abcdefgh", "train") | dict.fromkeys("ij", "validation"))
    assert ({name for name in split if split[name] == "test"}, list(split.values()).count("validation")) == (
        {"i", "j"},
        2,
    )


def test_tables_as_spreadsheets_save_them(tmp_path):
    path = tmp_path / "list.csv"
    path.write_bytes("\ufeffOur patients;;\r\n;;\r\nCase;Weight (kg);Notes\r\né1; 70,5 kg;fine\r\n;;\r\n".encode())
    assert read_overrides_csv(path, print) == {"é1": CaseOverrides(weight_kg=70.5)}
    path.write_text("Patient\tSplit\na\tTrain\nb\tVAL\n")
    assert read_split(path) == {"a": "train", "b": "validation"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,height_cm\na,1.7", "case a: height_cm is '1.7'"),
        ("case,veiw\na,anterior", "Did you mean 'view'"),
        ("case;syringe_cps\na;25.000", "two ways"),
    ],
)
def test_an_invalid_cases_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_overrides_csv(tmp_path / "list.csv", print)


def test_formulas_stay_text_and_come_back(tmp_path):
    write_table(tmp_path / "a.csv", [{"case": "=cmd()", "value": -1.5}])
    assert "'=cmd(),-1.5" in (tmp_path / "a.csv").read_text()
    assert read_table(tmp_path / "a.csv", "case") == [{"case": "=cmd()", "value": "-1.5"}]


def test_a_split_survives_a_spreadsheets_capitals_and_lost_zeros():
    explicit_split = {"P1": "train", "7": "validation", "x": "test", "X": "train"}
    assert split_patients(["p1", "007", "x", "X"], explicit_split) == {
        "p1": "train",
        "007": "validation",
        "x": "test",
        "X": "train",
    }


def test_a_case_name_that_a_spreadsheet_made_a_date_is_named(tmp_path):
    write_palette_mask(tmp_path / "2026-03-04.png", MASK)
    (tmp_path / "list.csv").write_text("case,view\n04/03/2026,posterior\n")
    with pytest.raises(InputError, match="lists '04/03/2026'.*no row for '2026-03-04'"):
        find_cases([tmp_path], CaseOverrides(), tmp_path / "list.csv")


def test_a_table_in_another_encoding_says_how_to_save_it(tmp_path):
    for encoding in ("utf-16", "cp1252"):
        (tmp_path / "list.csv").write_text("case,view\né,posterior\n", encoding=encoding)
        with pytest.raises(InputError, match="save as 'CSV UTF-8'"):
            read_overrides_csv(tmp_path / "list.csv", print)


def test_an_empty_split_and_a_point_that_is_no_number_are_refused(tmp_path):
    (tmp_path / "split.csv").write_text("patient,split\n")
    with pytest.raises(InputError, match="lists no patient"):
        read_split(tmp_path / "split.csv")
    shapes = [{"label": "left", "points": [[None, 1], [5, 1], [5, 6]]}]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imageWidth": 8, "imageHeight": 8}))
    with pytest.raises(InputError, match="not a number"):
        read_2d_mask(tmp_path / "a.json")


def test_index_rows_match_with_windows_paths_and_an_unmatched_row_is_named(tmp_path, caplog):
    for directory in ("images", "labels"):
        write_palette_mask(tmp_path / directory / "before.png", MASK)
    (tmp_path / "index.csv").write_text("file,patient\nimages\\before.png,p1\nabsent.png,p2\n")
    assert [case.patient for case in find_labelled_cases([tmp_path], CaseOverrides())] == ["p1"]
    assert "absent.png" in caplog.text
