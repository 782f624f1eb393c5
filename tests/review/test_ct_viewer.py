"""The viewer's controls on a CT."""

import pytest
from playwright.sync_api import expect

from tests.review.phantom_case import LEFT_TUMOUR, create_phantom


@pytest.fixture
def case(add_case):
    return add_case("ct")


@pytest.fixture
def page(open_page, case):
    return open_page(case)


def get_caption(page):
    page.wait_until_idle()
    return page.page.locator(".pane > canvas").first.get_attribute("aria-label")


@pytest.mark.parametrize("open_page", ["chromium", "firefox"], indirect=True)
def test_window_follows_a_drag_and_typed_values(page):
    page.press_keys("h")
    page.drag_pixels((50, 50), (40, 70), button="right")
    assert int(page.get_value("#width")) > 420
    assert int(page.get_value("#level")) < 50
    page.type_value("#width", "200")
    page.type_value("#level", "70")
    assert page.read_canvas_colour((72, 112)) == pytest.approx([127] * 3, abs=2)  # The tumour has 70 HU.
    page.click_pixels((72, 112))
    assert page.get_text("#readout") == "70 HU"


def test_slices_are_numbered_as_in_the_file_and_the_report(page, case):
    slice_count = len(create_phantom()[1])
    number = slice_count - 1 - LEFT_TUMOUR[0]
    assert get_caption(page) == f"Axial slice {number}"
    assert f"Slice {number}" in (case / "report.html").read_text(encoding="utf-8")
    page.page.mouse.move(*page.get_screen_point((10, 10)))
    page.page.mouse.wheel(0, 100)
    page.wait_for_selector(f'[aria-label="Axial slice {number - 1}"]')
    box = page.get_box(".pane > input")
    page.drag_pointer([(box["x"] + box["width"] / 2, box["y"] + 7), (box["x"], box["y"] + 7)])
    assert get_caption(page) == f"Axial slice {slice_count - 1}"
    page.press_keys("n")
    assert get_caption(page) == f"Axial slice {number}"


def test_ruler_measures_in_mm_in_each_plane(page):
    page.press_keys("l")
    page.drag_pixels((20, 20), (50, 60))
    assert float(page.get_text("#message").split()[1]) == pytest.approx(100, abs=1)
    page.press_keys("q", "t", *["Shift+ArrowUp"] * 5, "t")
    assert page.get_text("#message") == "Distance: 20.0 mm"


def test_pane_is_maximised_and_restored(page):
    width = page.get_box(".pane")["width"]
    page.press_keys("m")
    assert page.get_box(".pane")["width"] == page.get_box("#panes")["width"]
    page.click_element(".maximise")
    assert page.get_box(".pane")["width"] == width


def test_overlay_opacity_zoom_and_pan(page):
    page.page.focus("#opacity")
    page.press_keys("End", "Escape")
    assert page.read_canvas_colour((72, 112)) == [255, 140, 0]
    page.drag_pixels((60, 100), (40, 70), button="middle")
    assert page.read_canvas_colour((52, 82)) == [255, 140, 0]
    page.press_keys("f")
    assert page.read_canvas_colour((65, 112)) != [255, 140, 0]
    page.press_keys(*"+++++")
    assert page.read_canvas_colour((65, 112)) == [255, 140, 0]


def test_3d_view_shows_each_label_and_follows_an_edit(page):
    def wait_for_surfaces(names):
        expect(page.page.locator("#surfaces")).to_have_attribute("aria-label", f"3D view: {names}")

    page.press_keys("d")
    wait_for_surfaces("Kidney, Tumour, Cyst")
    page.wait_for_selector("#surfaces canvas")
    assert min(page.run_script("id => document.getElementById(id).data[1].x", "surfaces")) > 200  # On the left.
    page.press_keys("r", "t")
    wait_for_surfaces("Kidney, Cyst")
