"""Thousands of patched functions."""

import pytest

from tests.support import total
from tests.unnoticed.checks import FAULTS

pytestmark = pytest.mark.hardware("patching")

NAMES = [f"fn{number}" for number in range(2100)]
MAIN = """
int main(int argc, char **argv) {
    if (argc > 1) return 0;
    for (int round = 0; round < 3; round++) call_all();
    return execl(argv[0], argv[0], "again", (char *)0);
}
"""


def source():
    """Calls each function three times, and then runs itself anew, to call none."""
    lines = ["#include <unistd.h>", "volatile long sum;"]
    lines += [f"void {name}(void) {{ sum += {step}; }}" for step, name in enumerate(NAMES, 1)]
    lines += ["static void call_all(void) {", *(f"{name}();" for name in NAMES), "}"]
    return "\n".join([*lines, MAIN])


def test_skipped_calls_and_then_an_exec(measure, build, scratch):
    path = scratch / "many_functions.c"
    path.write_text(source())
    run = measure(*FAULTS, "-f", "fn*", "--skip-calls", 1, build(path, "-g", "-fno-inline"))
    assert run.status == 0, run.stderr
    calls = {region["name"]: total(region)[0] for region in run.report["regions"]}
    assert {calls[name] for name in NAMES} == {2}  # The glob also takes libc's fnmatch.
