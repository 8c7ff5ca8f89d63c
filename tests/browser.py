"""Headless Chromium, for the tests of the HTML page and for the README's pictures."""

import contextlib
import os

from selenium import webdriver

from tests.support import need_program

# Chromium would otherwise call home at every start.
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1280,900",
)


def open_browser():
    """Both paths are given, so Selenium downloads nothing."""
    options = webdriver.ChromeOptions()
    options.binary_location = need_program("chromium")
    for flag in _FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(need_program("chromedriver")))


def use_colours(browser, scheme):
    """`scheme` is light or dark."""
    feature = {"name": "prefers-color-scheme", "value": scheme}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})


@contextlib.contextmanager
def window_of_width(browser, width):
    """It is 800 pixels high."""
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
