"""Label conventions of other data sets, in training data and in `evaluate`."""

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.cases.datasets import find_labelled_cases
from custom_nets.cases.label_maps import parse_label_map, read_label_map
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, write_json
from custom_nets.modality_registry import MODALITIES, CaseOverrides
from tests.builders import make_torso_nifti
from tests.bundle_runner import TINY_PST, run_config, train_bundle

CT_CLASSES = MODALITIES["ct"].classes
IMAGE, LABEL = make_torso_nifti((8.0, 8.0, 20.0))
EXPECTED_MASK = np.asarray(LABEL.dataobj)


def save_mask(path, values):
    """Save the torso's mask with `values` for the background, kidney and tumour."""
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.uint8(values)[EXPECTED_MASK], LABEL.affine), path)


def write_dataset(directory, values, labels=None, names=("kidney001",)):
    (directory / "imagesTr").mkdir(parents=True)
    for name in names:
        nib.save(IMAGE, directory / f"imagesTr/{name}_0000.nii")
        save_mask(directory / f"labelsTr/{name}.nii", values)
    if labels:
        write_json(directory / "dataset.json", {"labels": labels})
    return directory


def read_training_mask(directory, modality="ct", **options):
    (case,) = find_labelled_cases([directory], CaseOverrides.parse({"modality": modality}), **options)
    return case.read_label(case.read())


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"background": 0, "kidney_left": 1, "kidney_right": 2}, {0: 0, 1: 1, 2: 1}),
        ({"kidney": 1, "cyst": 2, "tumor": 3}, {1: 1, 2: 3, 3: 2}),
        ({"1": "spleen", "2": "right kidney", "3": "left kidney", "4": "left adrenal gland"}, {1: 0, 2: 1, 3: 1, 4: 0}),
        ({"liver": 1, "liver_tumor": 2, "kidney": 3, "kidney_cyst_left": 4}, {1: 0, 2: 0, 3: 1, 4: 3}),
        ({"renal vein": 1, "kidney": 2, "renal artery": 3, "cancer": 4}, {1: 0, 2: 1, 3: 0, 4: 2}),
        ({"kidney": [1, 2, 3], "masses": [2, 3], "tumor": 3}, {1: 1, 2: 3, 3: 2}),
    ],
)
def test_dataset_json_names_determine_the_classes(tmp_path, labels, expected):
    write_json(path := tmp_path / "dataset.json", {"labels": labels})
    assert dict(read_label_map(path, CT_CLASSES).class_indices) == expected


def test_kits23_regions_need_no_label_map(tmp_path):
    labels = {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumor": 2}
    write_json(path := tmp_path / "dataset.json", {"labels": labels})
    assert read_label_map(path, CT_CLASSES) is None


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"kidney": 1, "Raumforderung": 2}, "label 2 'Raumforderung'"),
        ({"liver": 1, "kidney": 2, "tumor": 3}, "label 3 'tumor'"),
        ({"liver": 1}, "names no kidney"),
        ({"kidney": -1}, "dataset.json"),
    ],
)
def test_ambiguous_dataset_json_is_rejected(tmp_path, labels, message):
    write_json(path := tmp_path / "dataset.json", {"labels": labels})
    with pytest.raises(InputError, match=message):
        read_label_map(path, CT_CLASSES)


@pytest.mark.parametrize("option", ["amos", "2=kidney, 3=kidney", "kidney=2,kidney=3", {"kidney": [2, 3]}])
def test_label_map_option_accepts_presets_pairs_and_dictionaries(option):
    assert parse_label_map(option, CT_CLASSES).class_indices == ((2, 1), (3, 1))


@pytest.mark.parametrize("option", ["", "kits", "2=liver", "2=kidney,2=cyst", "1=background", "1.5=kidney", 2, (2, 3)])
def test_invalid_label_map_option_is_rejected(option):
    with pytest.raises(InputError, match="The label map"):
        parse_label_map(option, CT_CLASSES)


def test_training_masks_follow_dataset_json(tmp_path):
    write_dataset(tmp_path, (0, 5, 1), {"tumor": 1, "kidney": 5})
    np.testing.assert_array_equal(read_training_mask(tmp_path), EXPECTED_MASK)


def test_value_missing_from_dataset_json_is_rejected(tmp_path):
    write_dataset(tmp_path, (0, 5, 7), {"tumor": 1, "kidney": 5})
    with pytest.raises(InputError, match="has the label 7"):
        read_training_mask(tmp_path)


def test_label_map_option_overrides_dataset_json_and_drops_other_values(tmp_path):
    write_dataset(tmp_path, (6, 2, 9), {"Niere": 2})
    np.testing.assert_array_equal(read_training_mask(tmp_path, label_map="btcv"), EXPECTED_MASK == 1)


def test_label_map_option_is_rejected_for_two_datasets(tmp_path):
    directories = [write_dataset(tmp_path / name, (0, 1, 2)) for name in ("kits", "amos")]
    with pytest.raises(InputError, match="goes with one data set"):
        find_labelled_cases(directories, CaseOverrides(), label_map="amos")


def test_further_channel_is_named(tmp_path, caplog):
    nib.save(IMAGE, write_dataset(tmp_path, (0, 1, 2)) / "imagesTr/kidney001_0001.nii")
    np.testing.assert_array_equal(read_training_mask(tmp_path), EXPECTED_MASK)
    assert "kidney001_0001.nii" in caplog.text


@pytest.mark.parametrize(
    ("labels", "options"), [({"tumor": 1, "kidney": 5}, ()), (None, ("--label-map", "5=kidney,1=tumour"))]
)
def test_evaluate_maps_the_labels_but_not_the_predictions(tmp_path, kidneyseg, labels, options):
    dataset = write_dataset(tmp_path / "dataset", (0, 5, 1), labels)
    save_mask(tmp_path / "predictions/kidney001_0000/mask.nii.gz", (0, 1, 2))
    kidneyseg("evaluate", tmp_path / "predictions", dataset / "labelsTr", "-o", tmp_path, *options)
    assert read_json(tmp_path / "scores.json")["volumes"]["dice_tumour"]["value"] == 1


def test_evaluate_follows_the_dataset_json_of_nnunet_predictions(tmp_path, kidneyseg):
    dataset = write_dataset(tmp_path / "dataset", (0, 1, 2))
    save_mask(tmp_path / "predictions/kidney001.nii", (0, 2, 1))
    write_json(tmp_path / "predictions/dataset.json", {"labels": {"tumor": 1, "kidney": 2}})
    kidneyseg("evaluate", tmp_path / "predictions", dataset, "-o", tmp_path)
    assert read_json(tmp_path / "scores.json")["volumes"]["dice_tumour"]["value"] == 1


def test_evaluate_follows_swapped_sides_in_scintigraphy(tmp_path, kidneyseg):
    mask = np.uint8([[1, 1, 0, 2]] * 4)
    for path, values in (("predictions/a.png", mask), ("dataset/labelsTr/a.png", np.uint8([0, 2, 1])[mask])):
        (tmp_path / path).parent.mkdir(parents=True)
        Image.fromarray(values).save(tmp_path / path)
    write_json(tmp_path / "dataset/dataset.json", {"labels": {"kidney_right": 1, "kidney_left": 2}})
    kidneyseg("evaluate", tmp_path / "predictions", tmp_path / "dataset", "-o", tmp_path, "--modality", "nm")
    assert read_json(tmp_path / "scores.json")["dice"]["value"] == 1


def test_training_and_evaluation_configs_take_a_label_map(tmp_path):
    """The value 9 is no class, so either run fails unless it applies the map."""
    dataset = write_dataset(tmp_path / "dataset", (0, 9, 1), names=("a", "b", "c"))
    options = {"dataset_dir": dataset, "label_map": "9=kidney,1=tumour"}
    run = train_bundle(SHIPPED_BUNDLES_DIRECTORY / "pst_unet_kits19", tmp_path / "runs", **TINY_PST, **options)
    assert read_json(run / "scores.json")["patients"] == 1
    run_config("evaluating", run, "evaluate", output_dir=tmp_path, **options)
    assert read_json(tmp_path / "scores.json")["patients"] == 3
