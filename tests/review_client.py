"""A real review server, and browsers that drive its page with real key presses and mouse events."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect, sync_playwright

from custom_nets.bundle.paths import PACKAGE_DIRECTORY

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
]
IDLE_SELECTOR = "body[aria-busy=false]:has(#panes[aria-busy=false]) #measurements:not(.stale)"
WAIT_FOR_SELECTOR = """selector => new Promise((resolve, reject) => {
  setTimeout(() => reject(new Error(`${selector}: ${document.querySelector("#message").textContent}`)), 90000);
  const poll = () => (document.querySelector(selector) ? resolve() : requestAnimationFrame(poll));
  requestAnimationFrame(poll);
})"""
expect.set_options(timeout=60_000)


@contextmanager
def start_review_server(output_directory):
    """Yield the server's URL."""
    command = [sys.executable, "-m", "custom_nets", "review", output_directory, "--no-browser"]
    with subprocess.Popen(command, cwd=PACKAGE_DIRECTORY.parent, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("http"))
        finally:
            server.kill()


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS)


class ReviewPage:
    """What a test does in any browser. `shape` and `spacing_mm` are the case's, in display orientation."""

    shape, spacing_mm = None, (1, 1, 1)

    def wait_for_selector(self, selector):
        self.run_script(WAIT_FOR_SELECTOR, selector)

    def wait_for_case(self, name):
        self.wait_for_selector(f'#panes[data-loaded="{name}"]')
        self.wait_until_idle()

    def wait_until_idle(self):
        self.wait_for_selector(IDLE_SELECTOR)

    def wait_until_saved(self):
        self.wait_for_selector("body[aria-busy=false]:not(:has(.saving))")

    def get_text(self, selector):
        return self.run_script("selector => document.querySelector(selector).innerText", selector)

    def get_value(self, selector):
        return self.run_script("selector => document.querySelector(selector).value", selector)

    def get_box(self, selector):
        return self.run_script(
            "selector => document.querySelector(selector).getBoundingClientRect().toJSON()", selector
        )

    def press_keys(self, *keys):
        for key in keys:
            self.press_key(key)
            self.wait_until_idle()

    def click_element(self, selector):
        box = self.get_box(selector)
        self.drag_pointer([(round(box["x"] + box["width"] / 3), round(box["y"] + box["height"] / 2))])

    def type_value(self, selector, text):
        self.click_element(selector)
        for key in ["End", *["Backspace"] * len(self.get_value(selector)), *text]:
            self.press_key(key)
        self.press_keys("Enter")

    def get_screen_point(self, pixel):
        """Return the position of the centre of `pixel`, a row and a column, in the unzoomed first pane."""
        box = self.get_box(".pane > canvas")
        shape, spacing_mm, size = np.array(self.shape[1:]), self.spacing_mm[1:], np.array([box["height"], box["width"]])
        scale = (size / (shape * spacing_mm)).min()
        y, x = [box["y"], box["x"]] + size / 2 + (np.array(pixel) + 0.5 - shape / 2) * spacing_mm * scale
        return round(x), round(y)

    def click_pixels(self, *pixels):
        for pixel in pixels:
            self.drag_pixels(pixel)

    def drag_pixels(self, *pixels, button="left"):
        self.drag_pointer([self.get_screen_point(pixel) for pixel in pixels], button)
        self.wait_until_idle()

    def go_to_slice(self, index):
        """`index` counts from the head. The first pane must be the active one."""
        offset = index - int(self.get_value(".pane > input"))
        for _ in range(abs(offset)):
            self.press_key("ArrowDown" if offset > 0 else "ArrowUp")
        self.wait_until_idle()

    def get_row_values(self, title, table="#measurements"):
        """Return the cells after the row's title: the current values, and then the automatic ones."""
        rows = self.run_script(
            "table => [...document.querySelector(table).rows].map(row => [...row.cells].map(cell => cell.innerText))",
            table,
        )
        return next([cell.removesuffix("\xa0ml") for cell in cells] for name, *cells in rows if title in name)

    def read_canvas_colour(self, pixel):
        script = """([x, y]) => {
          const canvas = document.querySelector(".pane > canvas"), box = canvas.getBoundingClientRect();
          return [...canvas.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data.slice(0, 3)];
        }"""
        self.wait_until_idle()
        return self.run_script(script, list(self.get_screen_point(pixel)))


class ChromiumPage(ReviewPage):
    def __init__(self, browser, url, size=(1366, 768)):
        self.page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        self.errors, self.dialogs, self.accepts_dialogs = [], [], True
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("request", self.check_request)
        self.page.on("dialog", self.answer_dialog)
        self.page.goto(url)

    def check_request(self, request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "about:")):
            self.errors.append(request.url)

    def answer_dialog(self, dialog):
        self.dialogs.append(dialog.message or dialog.type)
        dialog.accept() if self.accepts_dialogs else dialog.dismiss()

    def run_script(self, function, argument):
        assert not self.errors
        return self.page.evaluate(function, argument)

    def press_key(self, key):
        self.page.keyboard.press(key)

    def drag_pointer(self, points, button="left"):
        self.page.mouse.move(*points[0])
        self.page.mouse.down(button=button)
        for point in points[1:]:
            self.page.mouse.move(*point, steps=3)
        self.page.mouse.up(button=button)

    def close(self):
        self.page.close()


@contextmanager
def launch_firefox():
    """Playwright drives only its own Firefox build, so Selenium drives the system's."""
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location, options.timeouts = shutil.which("firefox-esr"), {"script": 120_000}
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        driver.set_window_size(1366, 860)
        yield driver


class FirefoxPage(ReviewPage):
    KEY_CODES = {"Enter": "\ue006", "End": "\ue010", "Backspace": "\ue003", "ArrowUp": "\ue013", "ArrowDown": "\ue015"}

    def __init__(self, driver, url):
        self.driver = driver
        driver.get(url)

    def run_script(self, function, argument):
        return self.driver.execute_script(f"return ({function})(arguments[0])", argument)

    def create_actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def press_key(self, key):
        self.create_actions().send_keys(self.KEY_CODES.get(key, key)).perform()

    def drag_pointer(self, points, button="left"):
        actions, button_index = self.create_actions(), ["left", "middle", "right"].index(button)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(*points[0]).pointer_down(button_index)
        for point in points[1:]:
            pointer.move_to_location(*point)
        pointer.pointer_up(button_index)
        actions.perform()

    def close(self):
        self.driver.get("about:blank")
