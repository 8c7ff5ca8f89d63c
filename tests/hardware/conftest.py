"""These tests need CPU counters. They run wherever there are some, and under `make test-vm`."""

import json
from pathlib import Path

import pytest

from hwmon.kernel import perf
from tests.support import run_hwmon

PERF_COUNT_HW_INSTRUCTIONS = 1


@pytest.fixture(scope="session", autouse=True)
def pmu():
    """Asks the kernel, so that a fault in hwmon's own probing cannot pass for absent hardware."""
    try:
        perf.Group(
            [perf.Attr(perf.PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, flags=perf.USER_ONLY)], 0
        ).close()
    except perf.OpenError as error:
        pytest.skip(
            f"this machine has no CPU counters for this user ({error.strerror}); `make test-vm` emulates some"
        )


@pytest.fixture
def engine(engine):
    if engine == "patch":
        switches = ("/proc/sys/kernel/perf_user_access", "/sys/bus/event_source/devices/cpu/rdpmc")
        if not any(Path(path).exists() and Path(path).read_text() != "0\n" for path in switches):
            pytest.skip("this kernel does not let a program read its own CPU counters")
    return engine


@pytest.fixture(scope="session")
def loops(build):
    return build("hardware/loops.c")


@pytest.fixture(scope="session")
def findings():
    """What `hwmon -I` says, by topic."""
    listed = json.loads(run_hwmon("-I", "--format=json").stdout)["findings"]
    return {finding["topic"]: finding for finding in listed}


@pytest.fixture(scope="session")
def counters(findings):
    """How many events the CPU can count at once."""
    return int(findings["CPU counters"]["value"].split()[0])
