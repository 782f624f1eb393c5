"""Decisions, conflicts, drafts and failed cases in the page."""

import shutil

from PIL import Image
from playwright.sync_api import expect

from custom_nets.io.csv_tables import read_table
from tests.builders import read_result
from tests.review_client import start_review_server

FAT = (40, 50)


def paint_tumour(page, pixel=FAT):
    page.press_keys("2", "b")
    page.click_pixels(pixel)
    return page.get_row_values("Tumour, ml")[0]


def save_case(page, key="s"):
    page.press_keys(key)
    page.wait_until_saved()


def test_a_plain_save_retains_the_verdict_or_announces_that_it_lapsed(open_page, add_case):
    page = open_page(case := add_case("study"))
    page.click_element("#details summary")
    for key, status, weight_kg in (("x", "rejected", "70"), ("a", "accepted", "80")):
        save_case(page, key)
        page.type_value("[name=weight_kg]", weight_kg)
        save_case(page)
        assert read_result(case)["review_status"] == status
        assert read_result(case)["settings"]["stated"]["weight_kg"] == float(weight_kg)
    page.press_keys("b")
    page.click_pixels((60, 60))
    save_case(page)
    assert read_result(case)["review_status"] == "corrected"
    assert "no longer accepted" in page.get_text("#alerts")
    page.click_element("#reading summary")
    page.accepts_dialogs = False
    page.click_element("#resegment")
    page.wait_until_idle()
    assert "The case is corrected" in page.dialogs[0]
    assert read_result(case)["review_status"] == "corrected"


def test_a_refused_tab_keeps_its_version_and_does_not_block_the_other(open_page, add_case):
    first, second = open_page(case := add_case("ct")), open_page(case)
    paint_tumour(first)
    save_case(first)
    second.click_element("#details summary")
    second.page.focus("[name=confirmed]")
    second.press_keys("y", "Escape")
    save_case(second)
    assert "was not saved" in second.get_text("#alerts")
    tumour_ml = paint_tumour(first, (40, 70))
    save_case(first)
    assert f"{read_result(case)['volume_ml']['tumour']:.1f}" == tumour_ml
    first.page.focus("#versions")
    first.press_keys("3", "Tab", "Enter")
    assert "conflict" in first.get_text("#versions option:checked")
    assert first.get_value("[name=confirmed]") == "true"


def test_unsaved_work_is_offered_after_a_restart(open_page, templates, tmp_path):
    case = shutil.copytree(templates / "ct", tmp_path / "out/ct")
    with start_review_server(case.parent) as url:
        page = open_page(case, url)
        with page.page.expect_response(lambda response: "/draft?" in response.url):
            online_ml = paint_tumour(page)
        other_browser = open_page(case, url)
        other_browser.page.get_by_role("button", name="Restore", exact=True).click()
        other_browser.wait_until_idle()
        assert other_browser.get_row_values("Tumour, ml")[0] == online_ml
        other_browser.close()
    page.drag_pointer([page.get_screen_point((40, 70))])
    expect(page.page.locator("#message")).to_contain_text("No connection")
    with start_review_server(case.parent) as url:
        page.page.goto(url)
        assert page.dialogs == ["beforeunload"]
        page.wait_for_case("ct")
        expect(page.page.locator(".alert")).to_have_count(2)
        page.page.get_by_role("button", name="Restore", exact=True).nth(0).click()
        page.page.get_by_role("button", name="Discard").click()
        page.wait_until_idle()
        assert float(page.get_row_values("Tumour, ml")[0]) > float(online_ml)
        with page.page.expect_response(
            lambda response: "/draft?" in response.url and b"null" in response.request.post_data_buffer
        ):
            save_case(page)
    assert not list((case / ".drafts").iterdir())


def test_accept_opens_the_prefetched_case_while_the_save_is_pending(open_page, add_case):
    first, second = add_case("ct"), add_case("ct")
    page, held_routes = open_page(), []
    with page.page.expect_response(lambda response: f"images?name={second.name}" in response.url):
        page.page.reload()
        page.wait_for_case(first.name)
    page.page.route("**/save?*", lambda route: held_routes.append(route))
    page.press_key("a")
    page.wait_for_case(second.name)
    assert page.get_text("#list .state") == "saving"
    held_routes[0].continue_()
    page.wait_until_saved()
    assert page.get_text("#list .state") == "accepted"
    page.press_keys("/", *"accept")
    expect(page.page.locator("#list li")).to_have_count(1)
    page.press_key("Enter")
    page.wait_for_case(first.name)


def test_failed_cases_show_their_image_and_can_be_rejected_or_resegmented(
    open_page, served_directory, healthy, tmp_path, kidneyseg
):
    (inputs := tmp_path / "in").mkdir()
    for name, frames in (("failed_a", healthy.study.frames[35:40]), ("failed_b", healthy.study.frames[30:40])):
        Image.fromarray(frames.sum(axis=0).astype("uint16")).save(inputs / f"{name}.png")
    assert kidneyseg("renogram", inputs, "-o", served_directory)[0] == 1
    page = open_page()
    expect(page.page.locator("#panes img")).to_have_js_property("naturalWidth", 128)
    assert "“View: posterior”" in page.get_text("#flags")
    page.press_key("x")
    expect(page.page.locator("#name")).to_have_text("failed_b")
    page.page.focus("[name=view]")
    page.press_key("p")
    page.page.click("#resegment")
    page.wait_for_case("failed_b")
    save_case(page, "a")
    assert page.get_text("#progress") == "2 of 2 reviewed"
    kidneyseg("renogram", inputs, "-o", served_directory)
    statuses = {row["case"]: row["review"] for row in read_table(served_directory / "results.csv", "case")}
    assert statuses == {"failed_a": "rejected", "failed_b": "accepted"}
