import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import trimesh
from matplotlib.path import Path as Polygon

from custom_nets import api
from custom_nets.ct.io.masks import read_ct_mask
from custom_nets.ct.measurements.measure import measure_ct
from custom_nets.ct.report.dicom_rtstruct import trace_polygons
from custom_nets.ct.report.exports import write_ct_dicom
from custom_nets.io.atomic_files import write_json
from custom_nets.io.csv_tables import read_table
from tests.builders import compute_torso_phantom, find_dicom_errors, read_result, read_scan, write_torso_series
from tests.kidney_phantom import LEFT, make_kidney_phantom


def fill_polygon(polygon, shape):
    return Polygon(polygon).contains_points(np.indices(shape).reshape(2, -1).T + [1e-3, 2e-3]).reshape(shape)


@pytest.mark.parametrize("seed", range(20))
def test_polygons_enclose_exactly_their_pixels_with_holes_and_islands(seed):
    region = np.random.default_rng(seed).random((17, 23)) < 0.75
    assert np.array_equal(sum(fill_polygon(polygon, region.shape) for polygon in trace_polygons(region)), region)


@pytest.mark.parametrize("tags", [{}, {"PatientID": "", "FrameOfReferenceUID": ""}])
def test_dicom_outputs_are_valid_and_read_back(tmp_path, kidneyseg, tags):
    mask = write_torso_series(tmp_path / "ct", [*range(-60, 0, 12), *range(0, 62, 6)], tilt_deg=12, **tags)
    mask[56:59, 37:40, 4:7] = 3
    scan, directory = read_scan(tmp_path / "ct"), tmp_path / "out/ct"
    nib.save(nib.Nifti1Image(mask, scan.grid.affine), tmp_path / "label.nii")
    assert (
        kidneyseg("segment", tmp_path / "ct", "--mask", tmp_path / "label.nii", "-o", directory.parent, "--dicom")[0]
        == 0
    )
    sources = {(source := pydicom.dcmread(path)).SOPInstanceUID: source for path in scan.sources}
    actual = hd.seg.segread(directory / "segmentation.dcm").get_pixels_by_source_instance(
        list(sources), combine_segments=True, assert_missing_frames_are_empty=True
    )
    assert np.array_equal(actual.T, mask)

    structures, rasterised = pydicom.dcmread(directory / "structures.dcm"), np.zeros_like(mask)
    names = [roi.ROIName for roi in structures.StructureSetROISequence]
    assert names == ["Left kidney", "Right kidney", "Tumour 1", "Cyst 1"]
    for label, roi in zip((1, 1, 2, 3), structures.ROIContourSequence, strict=True):
        for contour in roi.ContourSequence:
            uid = contour.ContourImageSequence[0].ReferencedSOPInstanceUID
            to_pixels = hd.spatial.ReferenceToPixelTransformer(
                sources[uid].ImagePositionPatient,
                sources[uid].ImageOrientationPatient,
                sources[uid].PixelSpacing,
                round_output=False,
            )
            points = to_pixels(np.reshape(contour.ContourData, (-1, 3)))
            assert np.abs(points[:, 2]).max() < 0.01
            rasterised[fill_polygon(points[:, :2], mask.shape[:2]), list(sources).index(uid)] += label
    assert np.array_equal(rasterised, mask)

    groups = hd.sr.srread(directory / "measurements.dcm").content.get_image_measurement_groups()
    values = {
        group.tracking_identifier: {item.name.meaning: item.value for item in group.get_measurements()}
        for group in groups
    }
    result = read_result(directory)
    assert values[result["tumours"][0]["lesion_id"]]["Volume"] == pytest.approx(result["volume_ml"]["tumour"], abs=0.01)
    assert values["Left kidney"]["Length"] == pytest.approx(result["kidneys"]["left"]["length_mm"], abs=0.01)
    assert [find_dicom_errors(path) for path in directory.glob("*.dcm")] == [[]] * 3


def test_empty_mask_gives_valid_dicom(tmp_path, kidneyseg):
    mask = write_torso_series(tmp_path / "ct", [0, 5, 10])
    nib.save(nib.Nifti1Image(0 * mask, read_scan(tmp_path / "ct").grid.affine), tmp_path / "label.nii")
    command = (
        "segment",
        tmp_path / "ct",
        "--mask",
        tmp_path / "label.nii",
        "-o",
        tmp_path / "out",
        "--dicom",
        "--mesh",
    )
    assert kidneyseg(*command)[0] == 0
    assert "already done" in kidneyseg(*command)[1]
    assert [find_dicom_errors(path) for path in tmp_path.glob("out/ct/*.dcm")] == [[]] * 3


@pytest.fixture
def measured_case(tmp_path, kidneyseg):
    """The command that measured the phantom on a mirrored grid, and the case directory."""
    scan, mask = make_kidney_phantom([(2, [0, 34, 0], 15, 90), (3, [0, 0, -39], 9, 10)], spacing_mm=(2.0, 2.0, 2.5))
    for name, array in (("=ct.nii", scan.hu), ("label.nii", mask)):
        nib.save(nib.Nifti1Image(array, scan.grid.affine).as_reoriented([[0, -1], [1, 1], [2, 1]]), tmp_path / name)
    command = ("segment", tmp_path / "=ct.nii", "--mask", tmp_path / "label.nii", "-o", tmp_path / "out", "--mesh")
    assert kidneyseg(*command)[0] == 0
    return command, tmp_path / "out/=ct"


def test_user_mask_gives_lesion_rows_and_closed_surfaces_in_patient_coordinates(measured_case, tmp_path):
    directory = measured_case[1]
    tumour, cyst = rows = read_table(directory.parent / "lesions.csv", "case")
    assert rows == read_table(directory / "lesions.csv", "case")
    assert "'=ct" in (directory / "lesions.csv").read_text()
    assert (tumour["kind"], tumour["renal_score_anterior"], cyst["kind"]) == ("tumour", "a", "cyst")
    api_measurements = api.segment(tmp_path / "=ct.nii", mask=tmp_path / "label.nii").measurements
    assert api_measurements.cysts[0].volume_ml == pytest.approx(float(cyst["volume_ml"]), abs=1e-3)
    surfaces = {path.stem: trimesh.load(path) for path in directory.glob("meshes/*")}
    assert sorted(surfaces) == ["cyst_1", "left_kidney", "right_kidney", "tumour_1"]
    assert all(surface.is_watertight for surface in surfaces.values())
    assert surfaces["tumour_1"].center_mass == pytest.approx((LEFT + [0, 34, 0]) * [-1, -1, 1], abs=0.3)
    assert surfaces["tumour_1"].volume / 1000 == pytest.approx(float(tumour["volume_ml"]), rel=0.03)
    assert surfaces["left_kidney"].volume / 1000 == pytest.approx(
        api_measurements.kidneys["left"].parenchyma_ml, rel=0.01
    )


def test_mask_edit_updates_the_surfaces_and_keeps_unresolved_candidates(measured_case, kidneyseg):
    command, directory = measured_case
    result, image = read_result(directory), nib.load(directory / "mask.nii.gz")
    candidate = {"kind": "tumour", "reason_code": "low_confidence", "doubt": "Faint.", "volume_ml": 1.0}
    candidate["voxel"] = result["kidneys"]["right"]["voxel"]
    write_json(directory / "result.json", result | {"candidates": [candidate], "view_dice": 0.5})
    nib.save(nib.Nifti1Image(np.minimum(image.dataobj, 1), image.affine), directory / "mask.nii.gz")
    (directory / "meshes/mine.stl").write_text("solid")
    assert kidneyseg(*command[:-1])[0] == 0
    assert sorted(path.stem for path in directory.glob("meshes/*")) == ["left_kidney", "mine", "right_kidney"]
    assert read_result(directory)["candidates"] == [candidate]
    assert not read_table(directory / "lesions.csv", "case")
    assert [flag["code"] for flag in read_result(directory)["flags"]] == ["tumour_candidate"]


def test_user_lesion_table_is_not_replaced(measured_case, kidneyseg):
    command, directory = measured_case
    (directory.parent / "lesions.csv").write_text("patient,size\n")
    assert "Rename it" in kidneyseg(*command)[1]
    assert (directory.parent / "lesions.csv").read_text() == "patient,size\n"


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванов^Иван"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_dicom_outputs_keep_text_in_any_script(tmp_path, character_set, name):
    tags = {"PatientName": name, "StudyDescription": name.replace("=", " "), "ReferringPhysicianName": name}
    mask = write_torso_series(tmp_path / "ct", [0, 5], pixel_mm=10, SpecificCharacterSet=character_set, **tags)
    scan = read_scan(tmp_path / "ct")
    write_ct_dicom(tmp_path, scan, mask, measure_ct(scan, mask), is_manual=True)
    actual = [{keyword: str(pydicom.dcmread(path).get(keyword)) for keyword in tags} for path in tmp_path.glob("*.dcm")]
    assert actual == [tags] * 3


@pytest.fixture
def uneven_case(tmp_path, kidneyseg):
    """The command that measured an uneven series with --seg-nrrd, without its --mask, and the case directory."""
    mask = write_torso_series(tmp_path / "ct", [*range(-100, -4, 12), *range(-4, 62, 4)])
    mask[56:59, 37:40, 10:13] = 3
    nib.save(nib.Nifti1Image(mask, read_scan(tmp_path / "ct").grid.affine), tmp_path / "label.nii")
    command = ("segment", tmp_path / "ct", "-o", tmp_path / "out", "--seg-nrrd")
    assert kidneyseg(*command, "--mask", tmp_path / "label.nii")[0] == 0
    return command, tmp_path / "out/ct"


def get_flag_codes(directory):
    return [flag["code"] for flag in read_result(directory)["flags"]]


@pytest.mark.parametrize("name", ["segmentation.seg.nrrd", "mask_uniform.nii.gz"])
def test_exported_mask_of_an_uneven_series_has_true_positions(uneven_case, tmp_path, name):
    image, scan = sitk.ReadImage(uneven_case[1] / name), read_scan(tmp_path / "ct")
    indices = np.argwhere(sitk.GetArrayFromImage(image).T).tolist()
    points_mm = np.array([image.TransformIndexToPhysicalPoint(index) for index in indices]) * [-1, -1, 1]
    assert (compute_torso_phantom(points_mm)[1] > 0).mean() > 0.95
    assert np.array_equal(read_ct_mask(uneven_case[1] / name, scan), nib.load(tmp_path / "label.nii").dataobj)


def test_seg_nrrd_has_a_named_coloured_segment_for_each_structure(uneven_case):
    image = sitk.ReadImage(uneven_case[1] / "segmentation.seg.nrrd")
    names = [image.GetMetaData(f"Segment{index}_Name") for index in range(4)]
    assert names == ["Left kidney", "Right kidney", "Tumour 1", "Cyst 1"]
    assert image.GetMetaData("Segment2_Color") == "1 0.549 0"


def test_exported_masks_do_not_count_as_corrections(uneven_case, kidneyseg):
    command, directory = uneven_case
    assert "already done" in kidneyseg(*command)[1]
    assert get_flag_codes(directory) == ["uneven_spacing"]


def test_edited_seg_nrrd_is_flagged_until_it_is_passed_as_the_mask(uneven_case, kidneyseg):
    command, directory = uneven_case
    path = directory / "segmentation.seg.nrrd"
    path.write_bytes(path.read_bytes().replace(b"Cyst 1", b"Tumour 2"))
    kidneyseg(*command)
    assert get_flag_codes(directory) == ["uneven_spacing", "other_mask"]
    kidneyseg(*command, "--mask", path)
    assert read_result(directory)["cysts"] == []
    kidneyseg(*command, "--mesh")
    assert get_flag_codes(directory) == ["uneven_spacing", "mask_resampled"]
