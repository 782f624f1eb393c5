"""The page on a simulated renogram."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from custom_nets import api
from custom_nets.io.dicom_writer import write_dicom
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.simulation.dicom_writer import create_nm_dataset
from tests.builders import read_result


def read_mask(case):
    return np.array(Image.open(case / "mask.png"))


@pytest.mark.parametrize(
    ("open_page", "view"), [("chromium", "anterior"), ("firefox", "posterior")], indirect=["open_page"]
)
def test_polygon_and_typed_value_reach_the_result(open_page, view, healthy, served_directory, tmp_path, kidneyseg):
    study = replace(healthy.study if view == "posterior" else healthy.study.opposite, opposite=None)
    write_dicom(path := tmp_path / f"<i>a&b#{view}.dcm", create_nm_dataset(study, "one", 0))
    assert kidneyseg("renogram", path, "-o", served_directory)[0] == 0
    before = read_mask(case := served_directory / path.stem)
    rows, columns = np.nonzero(before == 1)
    top, bottom, left, right = rows.min(), int(rows.mean()), columns.min(), columns.max()
    expected = before * (before != 1)
    expected[top:bottom, left:right] = 1
    page = open_page(case)
    automatic = page.get_row_values("Split function, %")
    page.press_keys("p")
    page.click_pixels(*np.array([(top, left), (top, right), (bottom, right), (bottom, left), (top, left)]) - 0.5)
    page.click_element("#details summary")
    page.type_value("[name=furosemide_min]", "5")
    page.press_keys("a")
    page.wait_until_saved()
    assert np.array_equal(read_mask(case), expected)
    assert read_result(case)["furosemide_min"] == 5
    split = api.renogram(path, mask=case / "mask.png", furosemide_min=5).measurements.split_function_percent
    assert page.get_row_values("Split function, %") == [f"{split.left:.1f}", f"{split.right:.1f}", automatic[2]]
    assert page.get_text("#name") == path.stem
    page.wait_for_selector("#curves .shapelayer text")
    assert page.run_script("id => document.getElementById(id).layout.shapes[0].x0", "curves") == 5
    page.click_element("#automatic")
    page.wait_for_selector("#state.unsaved")
    page.wait_until_idle()
    assert page.get_row_values("Split function, %") == automatic
    page.press_keys("z")


def test_counts_colour_map_header_values_and_reasons(open_page, add_case, healthy):
    page, image = open_page(case := add_case("study")), select_key_frames(healthy.study, 1)[0]
    kidney = read_mask(case) == 1
    centre = tuple(np.argwhere(kidney).mean(axis=0).astype(int))
    page.click_pixels(centre)
    assert float(page.get_text("#readout").removesuffix(" counts")) == pytest.approx(image[centre], abs=0.6)
    pixel_count, counts = map(float, page.get_row_values("Left kidney", "#roi-counts"))
    assert pixel_count == kidney.sum()
    assert counts == pytest.approx(image[kidney].sum(), rel=1e-4)
    page.type_value("#upper", "400")
    grey = page.read_canvas_colour(centre)
    assert 30 < grey[0] < 70
    page.press_keys("u")
    assert page.read_canvas_colour(centre) == [255 - level for level in grey]
    page.press_keys("g")
    assert page.read_canvas_colour(centre) != [255 - level for level in grey]
    page.click_element("#details summary")
    assert page.get_text("[name=tracer] option") == "mag3 (header)"
    expect(page.page.locator("[name=pixel_mm]")).to_have_attribute(
        "placeholder", f"{healthy.study.pixel_mm[0]:.3g} (header)"
    )
    expect(
        page.page.locator(".reason", has_text=read_result(case)["diuretic_half_time_min"]["reason"][:20])
    ).to_be_visible()
    expect(page.page.locator("#curves")).to_contain_text("Net counts/s")
    assert "--" not in page.get_text("aside")


def test_one_click_adds_a_missed_kidney(open_page, add_case):
    page, kidney = open_page(case := add_case("study")), read_mask(case) == 2
    centre = np.argwhere(kidney).mean(axis=0).astype(int)
    page.press_keys("r")
    page.click_pixels(centre)
    assert "Right kidney" not in page.get_text("#roi-counts")
    page.press_keys("2", "o")
    page.click_pixels(centre)
    page.press_keys("s")
    page.wait_until_saved()
    added = read_mask(case) == 2
    assert 2 * (added & kidney).sum() / (added.sum() + kidney.sum()) > 0.8


def test_background_outside_the_body_is_flagged(open_page, add_case):
    page = open_page(case := add_case("study"))
    page.press_keys("5", "p")
    page.click_pixels((100, 0), (100, 4), (125, 4), (125, 0))
    page.press_keys("Enter", "s")
    page.wait_until_saved()
    (flag,) = (flag for flag in read_result(case)["flags"] if flag["code"] == "background_outside_body")
    assert flag["message"] in page.get_text("#flags")


def test_accept_asks_about_an_unapplied_choice_and_mirrored_is_refused_against_the_header(open_page, add_case):
    page = open_page(case := add_case("study"))
    page.click_element("#reading summary")
    page.page.focus("[name=mirrored]")
    page.press_keys("y", "Escape", "a")
    assert "only when the case is re-segmented" in page.dialogs[0]
    assert "mirrored is true, but" in page.get_text("#message")
    assert read_result(case)["review_status"] == "unchecked"
    assert "mirrored" not in read_result(case)["settings"]["stated"]
