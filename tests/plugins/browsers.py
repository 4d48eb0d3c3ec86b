import shutil

import pytest


@pytest.fixture(scope="module")
def browser_tab(tmp_path_factory):
    """One for each module, since Playwright keeps an event loop running while it is open."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH.")
    from playwright.sync_api import sync_playwright

    from tests.viewer.browser import Tab

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield Tab(browser.new_page(offline=True), tmp_path_factory.mktemp("pages"))
        browser.close()


@pytest.fixture
def tab(browser_tab):
    """At 1280x720. The test fails if a script throws or anything is requested."""
    browser_tab.errors.clear()
    browser_tab.page.mouse.move(0, 0)
    browser_tab.resize(1280, 720)
    yield browser_tab
    browser_tab.evaluate("0")  # Errors arrive before the answer.
    assert not browser_tab.errors
