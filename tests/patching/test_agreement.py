"""At a thread's end, a reading of the probes that is too high or too low marks its counts."""

import pytest

from hwmon.kernel.built.runtime_types import C
from hwmon.triggers.patch.runtime.agreement import Agreement
from tests.support import total

MS = 1_000_000
NOTHING_LEFT_OUT = (0, 0, 0, 0)


def truth(milliseconds, asleep_from=10**6):
    """Wall time, time on a CPU, cache misses and instructions, of a thread that began at time 1."""
    busy = min(milliseconds, asleep_from) * MS
    return [1 + milliseconds * MS, busy, busy // 1000, 3 * busy]


def holds(latest, end, left_out=NOTHING_LEFT_OUT, asleep_from=10**6):
    """The probes have taken a reading each millisecond, up to `latest`."""
    now = 0
    agreement = Agreement(lambda: truth(now, asleep_from), [C.COUNTS_IN_THE_CPU, C.COUNTS_INSTRUCTIONS])
    for now in range(1, end + 1):
        agreement.follow(min(truth(now)[C.WALL], latest[C.WALL]))
    return agreement.holds(latest, left_out)


@pytest.mark.parametrize(("at", "end"), [(1, 1), (3, 2000), (1000, 1000), (1000, 9000)])
@pytest.mark.parametrize("asleep_from", [500, 10**6])
def test_true_readings_hold(at, end, asleep_from):
    assert holds(truth(at, asleep_from), end, asleep_from=asleep_from)


@pytest.mark.parametrize("column", [1, 2, 3])
@pytest.mark.parametrize(("factor", "end"), [(1.1, 1000), (0.7, 1000), (0.7, 9000), (0, 9000)])
def test_wrong_reading_is_caught(column, factor, end):
    latest = truth(1000)
    latest[column] = round(latest[column] * factor)
    assert not holds(latest, end)


def test_own_work_that_is_left_out_is_no_fault():
    wall, *counts = truth(1000)
    assert holds([wall, *(count // 2 for count in counts)], 1000, [0, *(count // 2 for count in counts)])


@pytest.mark.hardware("patching")
@pytest.mark.parametrize("error_ms", [0, 200, -200])
def test_run_is_marked(measure, build, error_ms):
    wrong_clock = f"""
from hwmon.triggers.patch import process
add_counts = process.PatchedProcess.add_counts
def add_wrongly(self, thread, counts):
    counts.memory.state.bias[1] = (counts.memory.state.bias[1] + {error_ms * MS}) % 2**64
    counts.memory._offsets[1] += {error_ms * MS}
    add_counts(self, thread, counts)
process.PatchedProcess.add_counts = add_wrongly
"""
    run = measure(
        "-f",
        "outer,inner",
        "-e",
        "task-clock",
        build("hardware/nested.c", "-O2"),
        200_000,
        change=wrong_clock,
    )
    is_marked = (
        "readings-differ" in run.codes and total(run.report["regions"][0], "task-clock")[2] == "partial"
    )
    assert run.status == 0 and is_marked == bool(error_ms)
