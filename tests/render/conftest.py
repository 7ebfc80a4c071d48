"""Recordings of real compiles, their reports, and a browser that tolerates no error."""

import contextlib
import functools
import itertools
import os
import shutil

import pytest

import debugtrt
from debugtrt.cli import main

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
BROWSERS = {
    "chromium": (["chromium", "chromium-browser"], {"args": FLAGS}),
    # This channel speaks WebDriver BiDi, and so needs no build of Playwright's own.
    "firefox": (["firefox-esr", "firefox"], {"channel": "moz-firefox"}),
}


@pytest.fixture(scope="package", autouse=True)
def _extra():
    pytest.importorskip("pygraphviz", reason="needs the [report] extra")


@pytest.fixture(scope="package")
def recorded(tmp_path_factory):
    """The recording of one of the functions in `render/compiles.py`, made once."""
    from render import compiles

    @functools.cache
    def record(name):
        folder = tmp_path_factory.mktemp(name)
        with debugtrt.hooks(debugtrt.Recorder(folder)):
            getattr(compiles, name)()
        return debugtrt.load(folder)

    return record


@pytest.fixture(scope="package")
def report_of(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("reports"), itertools.count()

    @functools.cache
    def write(path, *options):
        file = folder / f"{next(numbers)}.html"
        assert main(["report", str(path), "-o", str(file), *options]) == 0
        return file

    return lambda recording, *options: write(recording.path, *options)


@pytest.fixture(scope="package")
def browser():
    """Chromium or, with DEBUGTRT_TEST_BROWSER=firefox, a stock Firefox."""
    api = pytest.importorskip("playwright.sync_api", reason="see toolchains/viewer.txt")
    kind = os.environ.get("DEBUGTRT_TEST_BROWSER", "chromium")
    names, options = BROWSERS[kind]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        asked = "DEBUGTRT_TEST_BROWSER" in os.environ
        (pytest.fail if asked else pytest.skip)(f"needs {kind} on PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        launched = getattr(playwright, kind).launch(executable_path=program, **options)
        with contextlib.closing(launched):
            yield launched


@pytest.fixture
def page(browser):
    """Fails the test on any console message, exception, or request for another file."""
    problems = []

    def on_request(request):
        if not (request.is_navigation_request() and request.url.startswith("file:")):
            problems.append(f"requested {request.url}")

    with browser.new_page(viewport={"width": 1280, "height": 800}) as opened:
        opened.on("console", lambda message: problems.append(message.text))
        opened.on("pageerror", lambda error: problems.append(error.stack))
        opened.on("request", on_request)
        yield opened
    assert problems == []


@pytest.fixture
def visit(page, recorded, report_of):
    """Open the report of a recording, or of a named one, and return the recording."""

    def open_report(recording, link="", *options):
        recording = recorded(recording) if isinstance(recording, str) else recording
        page.goto("about:blank")
        page.goto(f"{report_of(recording, *options).as_uri()}#{link}")
        page.locator("body[data-ready]").wait_for()
        return recording

    return open_report
