import json
import shutil
from pathlib import Path

import pytest

from hwmon.kernel import libc, libpfm, perf
from tests.events import machines
from tests.support import HWMON, need, run_hwmon


@pytest.fixture(scope="session")
def workers(build):
    return build("events/workers.c")


@pytest.fixture(scope="session")
def launch_on(public_directory):
    """launch_on("core2") gives the options that make `measure` or `run_hwmon` run on that machine.

    With `tree` and no machine, hwmon reads that /sys but opens its events on the real kernel.
    """
    directory = public_directory / "machines"
    directory.mkdir()
    for name in ("machines.py", "model.py"):
        shutil.copy(Path(__file__).with_name(name), directory)
    for name, machine in machines.MACHINES.items():
        machines.write_tree(machine, directory / name)

    def launch_on(machine="real", user=None, tree=None):
        options = user or {"command": HWMON}
        command = [options["command"][0], directory / "model.py", machine, tree or directory / machine]
        return {**options, "command": list(map(str, command))}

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
def x86_libpfm():
    """Skips unless libpfm4 has the tables of x86 CPUs."""
    if libc.MACHINE != "x86_64":
        pytest.skip("libpfm4 holds only its own architecture's tables")
    need(libpfm.is_installed(), "libpfm4 is not installed")
