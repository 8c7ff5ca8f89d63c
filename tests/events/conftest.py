import functools
import json
from pathlib import Path

import pytest

from hwmon.kernel import libpfm, perf
from tests.building import made_once
from tests.events import machines, model
from tests.support import calling, need, run_hwmon


@pytest.fixture(scope="session")
def workers(build):
    return build("events/workers.c")


@pytest.fixture(scope="session")
def tree_of(public_directory):
    """tree_of("core2") is the root of that machine's /sys and /proc."""

    def tree_of(name):
        write = functools.partial(machines.write_tree, machines.MACHINES[name])
        return made_once(public_directory / "machines" / name, write)

    return tree_of


@pytest.fixture(scope="session")
def launch_on(tree_of):
    """launch_on("core2") gives the options that make `measure` or `run_hwmon` run on that machine.

    With `tree` and no machine, hwmon reads that /sys but opens its events on the real kernel.
    """

    def launch_on(machine=None, user=None, tree=None):
        return {**(user or {}), "change": calling(model.pretend, machine, tree or tree_of(machine))}

    return launch_on


@pytest.fixture
def measure_work(measure, launch_on, workers):
    """Count work() on a described machine."""

    def measure_work(machine, *arguments, user=None):
        options = launch_on(machine, user)
        return measure("-f", "work", *arguments, workers, **options)

    return measure_work


@pytest.fixture(scope="session")
def ask():
    """ask("-l") gives a listing as data: its events, its findings, or else all of it."""

    def ask(*arguments, **options):
        run = run_hwmon("--format=json", *arguments, **options)
        assert run.status == 0, run.stderr
        data = json.loads(run.stdout)
        return data.get("events", data.get("findings", data))

    return ask


@pytest.fixture(scope="session")
def whole_cpus():
    """Skips unless this user may count a whole CPU."""
    try:
        perf.Group([perf.Attr(perf.PERF_TYPE_SOFTWARE)], -1, 0).close()
    except perf.OpenError:
        pytest.skip("this user may not count a whole CPU")


@pytest.fixture(scope="session")
def restricted_user(ordinary_user):
    """An ordinary user under the usual setting, which allows user level only."""
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("perf_event_paranoid is not 2")
    return ordinary_user


@pytest.fixture(scope="session")
def with_libpfm():
    need(libpfm.is_installed(), "libpfm4 is not installed")
