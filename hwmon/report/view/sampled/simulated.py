"""Where a simulated run's instructions and misses were, for the table."""

from hwmon.report.view.page import Page
from hwmon.report.view.sampled.hotspots import add_profile
from hwmon.result import Result


def add_simulated_profile(page: Page, result: Result) -> None:
    if result.profile:
        add_profile(page, result.profile, result.events)
