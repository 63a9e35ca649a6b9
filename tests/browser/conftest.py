"""A real Chromium, which opens only files."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

# Chromium's own services stay off, and no name resolves.
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="session")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.exit("Chromium is not installed: apt install chromium", returncode=1)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page's HTML as a file. Any error, or any request for more, fails the test."""
    file, tabs, problems = tmp_path / "report.html", [], []

    def visit(html, **options):
        file.write_text(html, encoding="utf-8")
        tabs.append(tab := browser.new_page(offline=True, **options))
        tab.on("pageerror", problems.append)
        tab.on("console", lambda said: said.type == "error" and problems.append(said.text))
        tab.on("request", lambda asked: asked.url != file.as_uri() and problems.append(asked.url))
        tab.goto(file.as_uri())
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert not problems
