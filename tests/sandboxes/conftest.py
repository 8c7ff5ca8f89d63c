import functools
import os

import pytest

from tests.support import need

pytest.register_assert_rewrite("tests.sandboxes.checks")


@pytest.fixture(scope="session")
def service(build):
    return build("sandboxes/service.c", "-O2", "-g")


@pytest.fixture(scope="session")
def confine(build):
    return build("sandboxes/confine.c")


@pytest.fixture
def as_root():
    need(os.geteuid() == 0, "this takes root")
    return {}


@pytest.fixture
def count_attached(start, attach):
    """Runs a command up to its step `wait`, and attaches for the rest. Both must end well."""

    def count_attached(*command, user=None, options=(), find=lambda target: target, **for_hwmon):
        target = start(*command, **user or {})
        hwmon = attach(find(target), "-f", "work", "-e", "page-faults", *options, **user or {}, **for_hwmon)
        target.tell()
        assert target.finish()[:2] == (0, "done\n")
        run = hwmon.finish()
        assert run.status == 0, run.stderr
        return run

    return count_attached


@pytest.fixture
def count_launched(measure):
    return functools.partial(measure, "-f", "work", "-e", "page-faults")
