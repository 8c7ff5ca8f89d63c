import subprocess

import pytest

from hwmon.symbols.process.image import ProcessImage
from tests.support import PROGRAMS, total


@pytest.fixture
def start(files):
    """start(program) runs one that calls wait_for_test, and returns the process and its image."""
    processes = []

    def start(*command):
        process = subprocess.Popen([*command, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        processes.append(process)
        assert process.stdout.readline() == b"ready\n"
        return process, ProcessImage(process.pid, files)

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def totals(measure):
    """totals(names, program) gives each region's calls, page faults and status, by its name.

    Names of the same code are one region, so those that lack their own are given again.
    """

    def totals(names, program):
        run = measure("-e", "page-faults", *(part for name in names for part in ("-f", name)), program)
        assert run.status == 0, run.stderr
        found = {region["name"]: total(region) for region in run.report["regions"]}
        aliases = [name for name in names if name not in found and name in run.note("aliases")]
        return found | (totals(aliases, program) if aliases else {})

    return totals


@pytest.fixture(scope="session")
def versioned(build):
    """A program that calls both versions of f, and its library."""
    script = f"-Wl,--version-script={PROGRAMS / 'symbols/versioned.map'}"
    library = build("symbols/versioned.c", "-shared", "-fPIC", "-g", script)
    return build("symbols/uses_versions.c", library), library
