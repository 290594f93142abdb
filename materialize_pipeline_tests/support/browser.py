"""Headless Chromium for tests of pages."""

import shutil
from contextlib import contextmanager

from materialize_pipeline_tests.support.requirements import require

EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")


def find_chromium():
    return next(filter(None, map(shutil.which, EXECUTABLE_NAMES)), None)


@contextmanager
def open_chromium_page(width=1280, height=900, **options):
    """Yield a Playwright page. `page.errors` collects console errors and exceptions, and `page.requests` all URLs."""
    from playwright.sync_api import sync_playwright

    require(path := find_chromium(), "This test needs `chromium` on PATH.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.errors, page.requests = [], []
        page.on("console", lambda message: page.errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: page.requests.append(request.url))
        yield page
