"""What the tests of this folder ask of a program and of its regions."""

import platform

from tests.support import Background, start_program, total

FAULTS = "-e", "page-faults"
IS_X86 = platform.machine() == "x86_64"


def run_alone(*command):
    with Background(start_program(*command)) as target:
        return target.finish()


def ask(target, request):
    """Send a line, and return the line that answers it."""
    target.tell(request)
    return target.expect("")


def assert_patched(region, calls):
    """The calls are exact, and probes counted them. Breakpoints would pass most of these tests unearned."""
    assert (region["total"]["calls"], region["calls_status"], region["engine"]) == (calls, "counted", "patch")


def assert_right_or_marked(region, *right_calls):
    calls, _, status = total(region)
    is_marked = "counted" not in (status, region["calls_status"])
    assert calls in right_calls or is_marked, f"{calls} calls are wrong and unmarked"
