"""These tests need CPU counters. They run wherever there are some, and under `make test-vm`."""

import json

import pytest

from tests.support import run_hwmon


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.hardware("counters"))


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
