"""The editing tools on a CT, checked in the saved mask."""

import re

import highdicom as hd
import nibabel as nib
import numpy as np
import pytest

from tests.builders import read_result, write_torso_series
from tests.review.phantom_case import (
    CANDIDATE,
    CYST,
    KIDNEY,
    LARGE_CYST,
    LEFT_TUMOUR,
    SMALL_CYST,
    TUMOUR,
    create_phantom,
    read_displayed_mask,
    select_sphere,
)

BOTH_BROWSERS = pytest.mark.parametrize("open_page", ["chromium", "firefox"], indirect=True)
ORIGINAL = create_phantom()[1]
FAT = (40, 50)
BRUSH_PIXEL_COUNT = 21


@pytest.fixture
def case(add_case):
    return add_case("ct")


@pytest.fixture
def page(open_page, case):
    return open_page(case)


def save_mask(page, case):
    page.press_keys("s")
    page.wait_until_saved()
    return read_displayed_mask(case)


def click_voxels(page, *voxels):
    for index, *pixel in voxels:
        page.go_to_slice(index)
        page.click_pixels(pixel)


@BOTH_BROWSERS
def test_fill_between_joins_only_the_latest_lesion_and_names_its_slices(page, case):
    page.press_keys("2", "b")
    click_voxels(page, (12, 74, 120), (16, *FAT), (20, *FAT))
    page.press_keys("i")
    assert page.get_text("#message") == "Filled tumour on axial slices 12 to 14."  # The file counts from the feet.
    added = (save_mask(page, case) == TUMOUR) & (ORIGINAL != TUMOUR)
    assert np.unique(np.nonzero(added[..., 80:])[0]).tolist() == [12]
    assert added[..., :80].sum(axis=(1, 2))[15:22].tolist() == [0, *[BRUSH_PIXEL_COUNT] * 5, 0]
    assert np.argwhere(added[..., :80]).mean(axis=0).tolist() == [18, *FAT]


def test_fill_between_uses_a_shape_that_was_trimmed_with_the_eraser(page, case):
    page.press_keys("2", "b")
    click_voxels(page, (15, *FAT))
    page.press_keys("e")
    page.click_pixels((FAT[0], FAT[1] + 3))
    page.press_keys("b")
    click_voxels(page, (19, *FAT))
    page.press_keys("i")
    areas = (save_mask(page, case) != ORIGINAL).sum(axis=(1, 2))[15:20]
    assert 0 < areas[0] < BRUSH_PIXEL_COUNT
    assert areas.min() > 0


def test_fill_between_erases_only_around_the_latest_eraser_strokes(page, case):
    page.press_keys("e")
    click_voxels(page, (12, 66, 44), (15, 64, 114), (18, 64, 114))
    page.press_keys("i")
    erased = save_mask(page, case) != ORIGINAL
    assert np.unique(np.nonzero(erased[..., :80])[0]).tolist() == [12]
    assert np.unique(np.nonzero(erased[..., 80:])[0]).tolist() == [15, 16, 17, 18]


@BOTH_BROWSERS
def test_removed_lesion_becomes_kidney_and_the_others_keep_their_automatic_values(page, case):
    large, small = read_result(case)["cysts"]
    page.press_keys("r")
    click_voxels(page, LARGE_CYST)
    assert page.get_row_values("Cyst") == [f"{small['volume_ml']:.1f}"] * 2 != [f"{large['volume_ml']:.1f}"] * 2
    expected = np.where(select_sphere(ORIGINAL.shape, LARGE_CYST, 7), KIDNEY, ORIGINAL)
    assert np.array_equal(save_mask(page, case), expected)


def test_removed_lesion_outside_the_kidney_becomes_background(page):
    page.press_keys("2", "b")
    page.click_pixels(FAT)
    page.press_keys("r")
    page.click_pixels(FAT)
    for title in ("Right kidney", "Tumour, ml"):
        current, automatic = page.get_row_values(title)
        assert current == automatic


def test_other_labels_are_protected_until_protection_is_turned_off(page, case):
    row, column = LEFT_TUMOUR[1:]
    page.press_keys("1", "b")
    page.drag_pixels((row - 20, column), (row, column))
    page.press_keys("2", "e")
    page.drag_pixels((row, column + 16), (row, column + 4))
    protected = save_mask(page, case)
    assert protected[15, row - 19, column] == KIDNEY
    assert protected[LEFT_TUMOUR] == TUMOUR
    assert protected[15, row, column + 4] == KIDNEY
    assert (protected[ORIGINAL == KIDNEY] == KIDNEY).all()
    page.click_element("#protect")
    page.click_pixels((row + 10, column))
    page.press_keys("1", "b")
    page.click_pixels((row, column))
    unprotected = save_mask(page, case)
    assert unprotected[15, row + 10, column] == 0
    assert unprotected[LEFT_TUMOUR] == KIDNEY


def test_relabel_undo_and_redo(page, case):
    page.press_keys("3", "c")
    page.click_pixels(LEFT_TUMOUR[1:])
    assert page.get_row_values("Tumour, ml")[0] == "0.0"
    page.press_keys("z")
    assert page.get_text("#state") == "unchecked"
    page.press_keys("y")
    assert np.array_equal(save_mask(page, case), np.where(ORIGINAL == TUMOUR, CYST, ORIGINAL))


def test_accept_applies_an_open_polygon(page, case):
    page.press_keys("2", "p")
    page.click_pixels((29.5, 39.5), (29.5, 49.5), (35.5, 49.5), (35.5, 39.5))
    page.press_keys("a")
    page.wait_until_saved()
    expected = ORIGINAL.copy()
    expected[15, 30:36, 40:50] = TUMOUR
    assert np.array_equal(read_displayed_mask(case), expected)
    assert read_result(case)["review_status"] == "accepted"


def test_brush_diameter_is_in_mm_and_works_from_the_keyboard(page, case):
    page.type_value("#brush-size", "3")
    page.press_keys("]", "]", "3", "b", *["Shift+ArrowUp"] * 20, "t")
    changed = np.argwhere(save_mask(page, case) != ORIGINAL)
    assert len(changed) == 5  # A diameter of 5 mm covers the centres of a pixel of 2 mm and its four neighbours.
    assert changed.mean(axis=0) == pytest.approx(np.subtract(LEFT_TUMOUR, (0, 20, 0)), abs=1)


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_one_click_adds_a_lesion_accepts_a_candidate_and_removes_a_part(page, case):
    page.press_keys("r")
    page.click_pixels(LEFT_TUMOUR[1:])
    page.press_keys("2", "o")
    page.click_pixels(LEFT_TUMOUR[1:])
    page.page.click(".add-candidate")
    page.wait_until_idle()
    assert "Candidate" not in page.get_text("#measurements")
    page.go_to_slice(SMALL_CYST[0])
    page.press_keys("3")
    page.page.keyboard.down("Shift")
    page.click_pixels(SMALL_CYST[1:])
    page.page.keyboard.up("Shift")
    mask = save_mask(page, case)
    assert compute_dice(mask[..., 80:] == TUMOUR, ORIGINAL[..., 80:] == TUMOUR) > 0.75
    assert compute_dice(mask[..., :80] == TUMOUR, select_sphere(mask.shape, CANDIDATE, 9)[..., :80]) > 0.7
    assert (mask[SMALL_CYST], mask[LARGE_CYST]) == (KIDNEY, CYST)
    page.press_keys("r")
    page.click_pixels(LEFT_TUMOUR[1:])
    page.press_keys("2", "o")
    page.drag_pixels((74, 108), (74, 120))
    assert compute_dice(save_mask(page, case)[..., 80:] == TUMOUR, ORIGINAL[..., 80:] == TUMOUR) > 0.75


@BOTH_BROWSERS
def test_seg_and_report_of_a_dicom_series_follow_the_edit(open_page, served_directory, tmp_path, kidneyseg):
    (series := tmp_path / f"series{tmp_path.name[-1]}").mkdir()
    labels = write_torso_series(series, np.arange(-64, 65, 8.0))
    affine = nib.affines.from_matvec(np.diag([-4.0, -4.0, 8.0]), [160.3, 120.3, -64])
    nib.save(nib.Nifti1Image(labels, affine), tmp_path / "mask.nii")
    assert kidneyseg("segment", series, "--mask", tmp_path / "mask.nii", "--dicom", "-o", served_directory)[0] == 0
    (case,) = (path.parent for path in served_directory.glob("*/result.json"))
    page = open_page(case)
    page.shape, page.spacing_mm = labels.T.shape, (8, 4, 4)
    page.press_keys("2", "b")
    page.drag_pixels((20, 20), (20, 30))
    tumour_ml = page.get_row_values("Tumour, ml")[0]
    mask = save_mask(page, case)
    assert (mask == TUMOUR).sum() == (labels == TUMOUR).sum() + 35
    seg = hd.seg.segread(case / "segmentation.dcm")
    assert seg.get_volume(segment_numbers=[TUMOUR]).array.sum() == (mask == TUMOUR).sum()
    assert re.search(rf">\s*{tumour_ml}\b", (case / "report.html").read_text(encoding="utf-8"))
