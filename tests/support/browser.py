"""A real browser: the Chromium on PATH, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import needs, npm

HLS_JS = "hls.js@1.7.5"


@contextmanager
def chromium():
    """A headless browser, for a fixture to yield. Playwright allows one of these at a time in a process."""
    program = needs.program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--autoplay-policy=no-user-gesture-required"]
        )
        try:
            yield browser
        finally:
            browser.close()


def install_hls_js(folder):
    """The path of the player's script, fetched from npm into `folder`."""
    return npm.install(HLS_JS, folder) / "hls.js/dist/hls.min.js"
