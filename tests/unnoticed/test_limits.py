"""hwmon's memory does not break a limit that the program sets once it has been patched."""

import pytest

from tests.support import need
from tests.unnoticed.checks import FAULTS, assert_patched, assert_right_or_marked, run_alone

pytestmark = pytest.mark.hardware("patching")

STUBS_KIB = 1024
"""The stubs stay mapped whatever happens, since the program may have saved a jump to them."""


@pytest.mark.parametrize(
    "arguments", ["address-space setrlimit", "address-space prlimit", "data setrlimit"], ids=str
)
def test_program_gets_the_memory_that_its_limit_allows(measure, program, arguments):
    command = program("limits_memory.c"), *arguments.split()
    alone, run = run_alone(*command), measure(*FAULTS, "-f", "work", *command)
    assert (alone.status, run.status) == (0, 0)
    assert int(run.stdout) >= int(alone.stdout) - STUBS_KIB > 0
    assert_right_or_marked(run.region, 40_000)


def test_program_locks_all_its_memory_under_a_limit(measure, program):
    command = program("locks_memory.c"), "lock"
    alone = run_alone(*command)
    need("hard limit" not in alone.stdout, "the limit on locked memory is below 4 MiB")
    run = measure(*FAULTS, "-f", "work", *command)
    assert run[:2] == alone[:2] == (0, "right\n")
    assert_right_or_marked(run.region, 40_000)


def test_program_that_only_imports_mlockall_is_patched(measure, program, ordinary_user):
    run = measure(*FAULTS, "-f", "work", program("locks_memory.c"), **ordinary_user)
    assert run[:2] == (0, "right\n")
    assert_patched(run.region, 40_000)
