"""Budgets in pytest: the fixture and the marker `hwmon_budget`.

pytest loads this in every project of the environment, so the rest of hwmon is loaded only on use.
"""

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hwmon.pytest_plugin.budget import BudgetFixture

MARKER = "hwmon_budget"
RERUN_VARIABLE = "HWMON_PYTEST_RERUN"
"""It names the only test of a pytest that runs under the simulator."""
_IS_RERUN = "hwmon_is_rerun"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(*budgets, functions, events, simulate): fail if a native function that the test calls "
        "costs more than this, as in 'instructions/call=40k'",
    )
    if test := os.environ.pop(RERUN_VARIABLE, None):
        config.args = [test]
        setattr(config, _IS_RERUN, True)


def pytest_collection_finish(session: pytest.Session) -> None:
    is_rerun = hasattr(session.config, _IS_RERUN)
    if not is_rerun and any(item.get_closest_marker(MARKER) for item in session.items):
        session.config.pluginmanager.import_plugin("hwmon.pytest_plugin.marker")


@pytest.fixture
def hwmon_budget() -> "BudgetFixture":
    """Fail the test if a command (`run`) or a block of its own (`watch`) costs more than a budget."""
    from hwmon.pytest_plugin.budget import BudgetFixture

    return BudgetFixture()
