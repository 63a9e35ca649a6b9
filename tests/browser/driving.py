"""A real Chromium or Firefox that opens only files, and what the tests do in it."""

import os
import shutil
import time
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.support.select import Select

PROGRAMS = {
    "chromium": (["chromium", "chromium-browser"], "chromedriver"),
    "firefox": (["firefox-esr", "firefox"], "geckodriver"),
}
WIDE, PHONE = (1280, 800), (390, 800)


def started(name, downloads):
    """The browsers' own services stay off, no name resolves, and history may change quickly."""
    names, driver_name = PROGRAMS[name]
    program, driver = next(filter(None, map(shutil.which, names)), None), shutil.which(driver_name)
    if not (program and driver):
        pytest.exit(f"Install {names[0]} and {driver_name}.", returncode=1)
    own = webdriver.chrome if name == "chromium" else webdriver.firefox
    options = own.options.Options()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("--headless")
    if name == "chromium":
        flags = ["disable-background-networking", "host-resolver-rules=MAP * ~NOTFOUND"]
        flags += ["disable-component-update", "disable-ipc-flooding-protection", "disable-gpu"]
        for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(f"--{flag}")
        preferences = {"download.default_directory": str(downloads)}
        preferences["profile.default_content_setting_values.automatic_downloads"] = 1
        options.add_experimental_option("prefs", preferences)
    else:
        preferences = {"browser.download.dir": str(downloads), "browser.download.folderList": 2}
        preferences |= {"network.dns.disabled": True, "dom.navigation.navigationRateLimit.count": 0}
        preferences["browser.download.alwaysOpenPanel"] = False
        for key, value in preferences.items():
            options.set_preference(key, value)
    return own.webdriver.WebDriver(options=options, service=own.service.Service(driver))


def eventually(check):
    """Returns the first result that is true. The limit only ends a test that would hang."""
    deadline = time.monotonic() + 60
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Tab:
    """One browser's window. Selectors match only what is visible."""

    def __init__(self, driver, downloads):
        self.driver, self.downloads, self.errors = driver, Path(downloads), []
        driver.script.add_javascript_error_handler(lambda error: self.errors.append(error.text))
        driver.set_script_timeout(300)

    def resize(self, size):
        viewport = dict(zip(("width", "height"), size, strict=True))
        self.driver.browsing_context.set_viewport(self.driver.current_window_handle, viewport)

    def open(self, file, address="", size=WIDE):
        self.driver.get("about:blank")
        self.resize(size)
        self.driver.get(Path(file).as_uri() + address)
        return self.ready()

    def ready(self):
        eventually(lambda: self.errors or self.run("return !!document.querySelector('.is-ready')"))
        assert not self.errors
        return self

    def reload(self):
        self.driver.refresh()
        return self.ready()

    def travel(self, steps):
        """Presses Back or Forward."""
        before = self.address
        self.driver.back() if steps < 0 else self.driver.forward()
        eventually(lambda: self.address != before)
        self.settle()

    def visit(self, address):
        """Types another address of the same page into the bar."""
        self.run("location.hash = arguments[0]", address)
        self.settle()

    def settle(self, milliseconds=0):
        self.driver.execute_async_script(
            "const [wait, done] = arguments; requestAnimationFrame(() => setTimeout(done, wait))",
            milliseconds,
        )

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    @property
    def address(self):
        return self.run("return location.hash")

    def each(self, selector, expression="e"):
        visible = "[...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
        return self.run(f"return {visible}.map((e) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def find(self, selector, text=""):
        return next(e for e, own in self.each(selector, "[e, e.textContent]") if text in own)

    def click(self, selector, text=""):
        found = self.find(selector, text)
        self.run("arguments[0].scrollIntoView({block: 'nearest'})", found)
        found.click()

    def choose(self, label, text):
        Select(self.find(f'select[aria-label="{label}"]')).select_by_visible_text(text)

    def type(self, label, text):
        self.find(f'input[aria-label="{label}"]').send_keys(text)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def point_at(self, pixels, clicks=1):
        actions = ActionBuilder(self.driver, duration=0)
        for x, y in pixels:
            actions.pointer_action.move_to_location(x, y)
            for _ in range(clicks):
                actions.pointer_action.click()
        actions.perform()

    def download(self, selector):
        for old in self.downloads.iterdir():
            old.unlink()
        self.click(selector)

        def finished():
            files = list(self.downloads.iterdir())
            is_whole = len(files) == 1 and files[0].suffix in (".json", ".jsonl", ".csv")
            return is_whole and files[0].stat().st_size and files[0]

        return eventually(finished)

    def rows_shown(self):
        return self.each(".card", "Number(e.dataset.row)")

    def counts(self):
        """The table of counts: for each side and answer, its cells by their headings."""
        heads = self.texts("#counts thead th")[1:]
        cells = "[...e.querySelectorAll('td')].map((cell) => cell.firstChild?.data ?? '')"
        rows = self.each("#counts [data-has]", f"[Number(e.dataset.side), e.dataset.has, {cells}]")
        return {(side, has): dict(zip(heads, own, strict=True)) for side, has, own in rows}
