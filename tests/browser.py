"""Opens pages in a real browser that can reach nothing but the file."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-background-networking",
    "--disable-quic",
]


@contextmanager
def launch_browser():
    if not shutil.which("chromium"):
        pytest.skip("no chromium: .ci/run installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


def open_page(browser, path, width=1200, scheme="light"):
    """Returns the page, and a list of its console errors and of what it asked of other hosts."""
    page, faults = (
        browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme),
        [],
    )
    page.route("http*://**", lambda route: (faults.append(route.request.url), route.abort()))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.goto(f"file://{path}")
    return page, faults
