"""Invalid and unusual inputs through the command line, the bundle configs and Python alike."""

import gzip
import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
import torch
from PIL import Image
from scipy import ndimage

from custom_nets import api
from custom_nets.errors import InputError
from custom_nets.io import directory_walk, size_limits
from custom_nets.io.atomic_files import read_json, write_json
from custom_nets.io.csv_tables import read_table
from tests import corruptions
from tests.builders import (
    make_numbered_nm_dataset,
    make_torso_nifti,
    read_result,
    read_scan,
    save_dicom,
    write_kits_dataset,
    write_torso_series,
)
from tests.bundle_runner import TINY_PST, run_config, train_bundle

KITS_ORDER = np.array([[2, -1], [1, -1], [0, -1]])


def write_changed_nifti(directory, change):
    nib.save(change(make_torso_nifti()[0]), directory / "scan.nii.gz")
    return directory / "scan.nii.gz"


def remove_orientation(image):
    image.set_sform(None, 0)
    return image


def write_nifti_without_spacing(directory):
    image, _ = make_torso_nifti()
    image.header.set_qform(image.affine, "scanner")
    image.header["sform_code"], image.header["pixdim"][3], image.header["vox_offset"] = 0, 0, 352
    (directory / "scan.nii").write_bytes(image.header.binaryblock + bytes(4) + image.dataobj.tobytes("F"))
    return directory / "scan.nii"


def write_series(directory, heights_mm, **tags):
    write_torso_series(directory / "scan", heights_mm, **tags)
    return directory / "scan"


def write_nm_study(directory, **tags):
    dataset = make_numbered_nm_dataset()
    dataset.update(tags)
    return save_dicom(directory / "scan.dcm", dataset)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-50])
    return path


def write_nifti_with_declared_shape(directory, shape):
    header = make_torso_nifti()[0].header
    header.set_data_shape(shape)
    header["vox_offset"] = 352
    (directory / "scan.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(5000)))
    return directory / "scan.nii.gz"


INVALID_INPUTS = {
    "no orientation": ("ct", lambda directory: write_changed_nifti(directory, remove_orientation), "--orientation"),
    "scaled to 0-1": (
        "ct",
        lambda directory: write_changed_nifti(
            directory, lambda image: nib.Nifti1Image(1.0 * (image.get_fdata() > 0), image.affine)
        ),
        "values run from 0 to 1",
    ),
    "no spacing": ("ct", write_nifti_without_spacing, "spacing of 0"),
    "a gap": ("ct", lambda directory: write_series(directory, [0, 2, 4, 8, 10]), "the gap is 4 mm"),
    "a truncated volume": (
        "ct",
        lambda directory: truncate_file(write_changed_nifti(directory, lambda image: image)),
        "cut short",
    ),
    "a truncated slice": (
        "ct",
        lambda directory: truncate_file(write_series(directory, [0, 2, 4]) / "S_1").parent,
        "S_1",
    ),
    "too many voxels": (
        "ct",
        lambda directory: write_nifti_with_declared_shape(directory, (4000, 4000, 4000)),
        "The limits are",
    ),
    "a truncated study": ("nm", lambda directory: truncate_file(write_nm_study(directory)), "cut short"),
    "too many frames": ("nm", lambda directory: write_nm_study(directory, NumberOfFrames=10**9), "The limits are"),
    "no view": (
        "nm",
        lambda directory: write_nm_study(directory, DetectorInformationSequence=[], ImageID=""),
        "--view",
    ),
} | {
    kind: (
        "nm",
        lambda directory, kind=kind: write_nm_study(directory, ImageType=["ORIGINAL", "PRIMARY", kind, "EMISSION"]),
        name,
    )
    for kind, name in {"GATED": "gated", "TOMO": "tomog", "WHOLE BODY": "whole-body"}.items()
}


@pytest.mark.parametrize("name", INVALID_INPUTS)
def test_every_route_refuses_with_the_same_cause(tmp_path, kidneyseg, capsys, name):
    modality, build, cause = INVALID_INPUTS[name]
    scan, output = build(tmp_path), tmp_path / "out"
    exit_code, console_text = kidneyseg("segment", scan, "-o", output)
    assert exit_code == 1
    assert cause in console_text
    with pytest.raises(InputError, match=cause):
        api.segment(scan)
    with pytest.raises(InputError, match="1 of 1 cases failed"):
        bundle = "pst_unet_kits19" if modality == "ct" else "tamunet_spect"
        run_config("inference", bundle, "inference", dataset_dir=scan, output_dir=output)
    assert cause in capsys.readouterr().err
    assert not list(output.glob("*/*"))


@pytest.fixture
def threshold_bundle(tiny_ct_run, tmp_path):
    """A bundle whose network segments the torso's kidneys and tumour by their intensity."""
    root = shutil.copytree(tiny_ct_run, tmp_path / "bundle")
    config = read_json(root / "configs/inference.json")
    network = {"_target_": "torch.nn.Conv2d", "in_channels": 1, "out_channels": 2, "kernel_size": 1}
    write_json(root / "configs/inference.json", config | {"network_def": network, "slice_step_mm": 3.0, "amp": False})
    state = {"weight": torch.tensor([99.0, -99]).view(2, 1, 1, 1), "bias": torch.tensor([-30.0, 50])}
    torch.save(state, root / "models/model.pt")
    return root


def test_every_route_gives_one_mask_in_world_space(tmp_path, kidneyseg, threshold_bundle):
    image, label = make_torso_nifti((2.1, 1.9, 6.0))
    nib.save(image.as_reoriented(KITS_ORDER), scan := tmp_path / "kits.nii.gz")
    nib.save(image, tmp_path / "ordinary.nii")
    expected = api.segment(tmp_path / "ordinary.nii", bundle=threshold_bundle).mask
    assert all((expected == class_index)[label.get_fdata() == class_index].mean() > 0.6 for class_index in (0, 1, 2))
    for route, flags in (("command", ()), ("exact", ("--exact",))):
        assert kidneyseg("segment", scan, "-o", tmp_path / route, "--bundle", threshold_bundle, *flags)[0] == 0
    run_config("inference", threshold_bundle, "inference", dataset_dir=scan, output_dir=tmp_path / "config")
    masks = {
        route: nib.as_closest_canonical(nib.load(tmp_path / route / "kits/mask.nii.gz")).get_fdata()
        for route in ("command", "config", "exact")
    }
    assert np.array_equal(masks["command"], expected)
    assert np.array_equal(masks["config"], expected)
    assert (masks["exact"] != expected).sum() < 0.003 * (expected > 0).sum()


def test_the_tta_variants_of_a_single_slice_map_back_to_its_pixels(tmp_path, threshold_bundle):
    intensity = np.zeros((200, 310), dtype=np.uint8)
    intensity[20:180, 10:300], intensity[60:130, 40:110] = 30, 255
    Image.fromarray(intensity).save(tmp_path / "slice.png")
    mask = api.segment(tmp_path / "slice.png", modality="ct", bundle=threshold_bundle).mask
    assert ndimage.center_of_mass(mask > 0) == pytest.approx((94.5, 74.5), abs=0.7)


def test_an_anonymised_series_is_segmented(tmp_path, kidneyseg, tiny_ct_run):
    scan = write_series(tmp_path, [0, 5, 10], ImageType=["DERIVED", "SECONDARY"], PatientID="", FrameOfReferenceUID="")
    assert kidneyseg("segment", scan, "-o", tmp_path / "out", "--bundle", tiny_ct_run)[0] == 0
    assert nib.load(tmp_path / "out/scan/mask.nii.gz").shape == (80, 60, 3)


def test_a_wide_case_with_a_float_label_trains_among_others(tmp_path):
    kits = write_kits_dataset(tmp_path / "kits", 3)
    for number in range(3):
        for name, edge in (("imaging", -1000), ("segmentation", 0)):
            volume = nib.load(path := kits / f"case_0900{number}/{name}.nii.gz")
            wide = np.pad(volume.get_fdata(), [(0, 21 * number), (0, 0), (0, 0)], constant_values=edge)
            nib.save(nib.Nifti1Image(wide, volume.affine), path)
    run = train_bundle("pst_unet_kits19", tmp_path, dataset_dir=kits, validation_share=0, **TINY_PST)
    assert len(read_table(run / "scores.csv", "case")) == 1
    assert (run / "models/model.pt").exists()


@pytest.mark.filterwarnings("ignore")
def test_a_nonconformant_header_changes_nothing_and_stays_out_of_logs(tmp_path, study_file, caplog):
    dataset = pydicom.dcmread(study_file)
    dataset.update({"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Иванов", "PixelRepresentation": 1})
    dataset.update({"PatientBirthDate": "31.12.1950", "StudyInstanceUID": "1.02.x", "CountsAccumulated": 7})
    dataset.save_as(tmp_path / "nonconformant.dcm")
    caplog.clear()
    assert np.array_equal(read_scan(tmp_path / "nonconformant.dcm").frames, read_scan(study_file).frames)
    assert not caplog.records


def test_too_many_files_and_too_long_a_list_are_refused(tmp_path, monkeypatch, study_file, kidneyseg):
    (tmp_path / "cases.csv").write_text("case,tracer\nstudy,dtpa\n")
    monkeypatch.setattr(size_limits, "MAX_TEXT_BYTES", 10)
    assert (
        "The limit for a CSV" in kidneyseg("renogram", study_file, "-o", tmp_path, "--cases", tmp_path / "cases.csv")[1]
    )
    monkeypatch.setattr(directory_walk, "MAX_FILES", 2)
    assert "the limit is 2" in kidneyseg("renogram", study_file.parent, "-o", tmp_path)[1]


def test_names_never_lead_out_of_the_output_directory(tmp_path, study_file, kidneyseg):
    dataset = pydicom.dcmread(study_file)
    dataset.update({"PatientID": "../../out", "SeriesDescription": "../<script>"})
    dataset.save_as(study_file.with_name("=cmd().dcm"))
    before, output = set(tmp_path.rglob("*")), tmp_path / "out"
    assert kidneyseg("renogram", study_file.parent, "-o", output)[0] == 0
    assert all(path.is_relative_to(output) for path in set(tmp_path.rglob("*")) - before)
    assert "'=cmd()" in (output / "results.csv").read_text()
    assert read_result(output / "=cmd()")["case"] == "=cmd()"
    (tmp_path / "...nii.gz").touch()
    assert "Rename it" in kidneyseg("segment", tmp_path / "...nii.gz", "-o", output)[1]


@pytest.fixture(scope="module")
def intact_inputs(tmp_path_factory):
    corruptions.build_inputs(directory := tmp_path_factory.mktemp("intact_inputs"))
    return directory


def test_the_corruption_targets_give_results_while_intact(intact_inputs, tmp_path, monkeypatch, tiny_ct_run):
    monkeypatch.chdir(shutil.copytree(intact_inputs, tmp_path / "work"))
    for target in corruptions.TARGETS:
        exit_code, console_text = corruptions.run_command(target.command.format(ct=tiny_ct_run))
        assert exit_code == 0, console_text
        shutil.rmtree("out")


def test_corrupted_files_give_a_complete_result_or_a_clear_error(intact_inputs, tmp_path, tiny_ct_run):
    assert {corruptions.try_corruption(seed, intact_inputs, tmp_path / "work", tiny_ct_run) for seed in range(100)} == {
        True,
        False,
    }
