"""The review page's times in Chromium, as JSON: python -m tools.benchmarks.review CT_RESULTS RENOGRAM_RESULTS."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser

from custom_nets.io.atomic_files import read_json, write_json
from tests.review_client import IDLE_SELECTOR, ChromiumPage, launch_chromium, start_review_server

FULL_HD, STROKE_COUNT, COHORT_SIZE, VIEWING_TIME_MS = (1920, 1080), 5, 1000, 4000
DISPLAYED = "#panes[data-displayed]:not([data-displayed=''])"
LOADED = "#panes[data-loaded]:not([data-loaded=''])"
SCROLL = """async () => {
  const canvas = document.querySelector("#panes canvas"), start = performance.now();
  for (let step = 0; step < 60; step++) {
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: step < 30 ? -100 : 100, cancelable: true }));
    await new Promise(requestAnimationFrame);
  }
  return (performance.now() - start) / 60000;
}"""


def time_until_selector(page: ChromiumPage, selector: str, run_action: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    run_action()
    page.wait_for_selector(selector)
    return time.perf_counter() - start_s


def time_review_page(browser: Browser, output_directory: Path, title: str) -> dict[str, float]:
    """The page is requested as soon as the server prints its URL, so the first time includes reading the scan."""
    with start_review_server(output_directory) as url:
        page = ChromiumPage(browser, "about:blank", FULL_HD)
        times_s = {"the first slice": time_until_selector(page, DISPLAYED, lambda: page.page.goto(url))}
        times_s["all images"] = times_s["the first slice"] + time_until_selector(page, LOADED, lambda: None)
        page.wait_until_idle()
        page.page.wait_for_timeout(VIEWING_TIME_MS)
        times_s["a step of the wheel"] = page.page.evaluate(SCROLL)
        page.press_keys("b")
        box = page.get_box(".pane > canvas")
        points = [
            (box["x"] + (0.3 + 0.02 * index) * box["width"], box["y"] + 0.4 * box["height"])
            for index in range(STROKE_COUNT)
        ]
        times_s["from a stroke to the measurements"] = max(
            time_until_selector(page, IDLE_SELECTOR, partial(page.drag_pointer, [point])) for point in points
        )
        next_displayed = f'{DISPLAYED}:not([data-displayed="{page.get_text("#name")}"])'
        times_s["from Accept to the next case"] = time_until_selector(page, next_displayed, lambda: page.press_key("a"))
        page.wait_until_saved()
        page.close()
    return {f"{title}: {step}": time_s for step, time_s in times_s.items()}


def create_large_cohort(output: Path) -> Path:
    case = next(output.glob("*/result.json")).parent
    for number in range(COHORT_SIZE):
        copy = shutil.copytree(case, output.with_name("many") / f"copy_{number}")
        write_json(copy / "result.json", read_json(copy / "result.json") | {"case": copy.name})
    return output.with_name("many")


if __name__ == "__main__":
    ct, renogram = map(Path, sys.argv[1:])
    directories = {"CT, 303 slices": ct, "Renogram": renogram, "1,000 renograms": create_large_cohort(renogram)}
    with launch_chromium() as chromium:
        pages = [time_review_page(chromium, output, title) for title, output in directories.items()]
    print(json.dumps({work: seconds for page in pages for work, seconds in page.items()}))
