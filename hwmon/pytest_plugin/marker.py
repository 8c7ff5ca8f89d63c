"""The marker: a budget for the native functions that a whole test calls."""

import itertools
import os
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path

import pytest

from hwmon.pytest_plugin import MARKER, RERUN_VARIABLE
from hwmon.pytest_plugin.budget import BudgetFixture

# For the plugins that would make the rerun start more processes, or write over this run's files.
_OPTIONS_OF_PLUGINS = {"xdist": "--numprocesses=0", "pytest_cov": "--no-cov", "junitxml": "--junitxml="}


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    marker = item.get_closest_marker(MARKER)
    if marker is None:
        return (yield)
    options = dict(marker.kwargs)
    if not options.get("functions"):
        message = f'{MARKER} needs functions="NAME". Without it, the figures would be mostly pytest\'s own.'
        pytest.fail(message, pytrace=False)
    if not options.pop("simulate", False):
        with BudgetFixture().watch(*marker.args, **options):
            return (yield)
    # Valgrind cannot attach. The test has its usual run first, so that its own failures read as usual.
    yield
    with tempfile.TemporaryDirectory(prefix="hwmon-pytest-") as scratch:
        _, separator, within_file = item.nodeid.partition("::")
        environment = os.environ | {RERUN_VARIABLE: f"{item.path}{separator}{within_file}"}
        surroundings = {"env": environment, "cwd": item.config.invocation_params.dir}
        command = _same_pytest(item.config, Path(scratch))
        BudgetFixture().run(command, *marker.args, simulate=True, **surroundings, **options)
    return None


def _same_pytest(config: pytest.Config, scratch: Path) -> list[str]:
    """With the options that the user gave, since fixtures may depend on them."""
    given = itertools.takewhile(lambda word: word != "--", map(str, config.invocation_params.args))
    own = [option for name, option in _OPTIONS_OF_PLUGINS.items() if config.pluginmanager.has_plugin(name)]
    own += [f"--basetemp={scratch / 'tests'}", f"--override-ini=cache_dir={scratch / 'cache'}"]
    return [sys.executable, "-m", "pytest", *given, *own]
