"""Pages as a real browser shows them."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def show():
    if not (CHROMIUM or os.environ.get("CI")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def open_page(place):
            is_file = isinstance(place, Path)
            url = place.as_uri() if is_file else place
            page, events = browser.new_context(offline=is_file).new_page(), []
            page.on("request", lambda request: events.append(request.url))
            page.on("console", lambda message: events.append(message.text))
            page.goto(url)
            assert events == [url]
            assert page.evaluate("document.body.scrollWidth <= window.innerWidth")
            return page

        yield open_page


def row(page, table, label):
    rows = page.eval_on_selector_all(
        f"{table} tr", "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    )
    return next(cells[1:] for cells in rows if cells[0].startswith(label))
