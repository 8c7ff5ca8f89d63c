"""A thread that stops on a breakpoint for another reason keeps its breakpoints, and repeats no hit.

On arm64 a thread gets past a breakpoint with a single step, which such a stop interrupts.
"""

import pytest

from tests.support import total, wait_until_it_has_run

LEAVING_AT_THE_ENTRY = """
import os, time
from hwmon.kernel.arch import arch
from hwmon.session.traced.tracer import Tracer
stop, is_asked_once = Tracer.stop, {is_asked_once}
def stop_at_the_entry(tracer):
    task = next(task for tid, task in tracer._tasks.items() if tid != task.process.pid)
    while True:
        task.tracee.interrupt()
        while not task.tracee.is_stopped():
            os.sched_yield()
        if task.tracee.registers()[arch.PC] == min(task.watched._watch.perf_breakpoints):
            break
        tracer.serve()
        time.sleep(0.0003)  # It runs on to another place.
    if is_asked_once:
        arch.interrupt, interrupt = lambda tracee: tracee.is_stopped() or interrupt(tracee), arch.interrupt
    stop(tracer)
Tracer.stop = stop_at_the_entry
"""


def test_signals_that_land_on_a_breakpoint(measure, build, engine):
    run = measure("-f", "work", "-e", "instructions", "--engine", engine, build("hardware/ticking.c"), 20)
    assert run.status == 0, run.stderr
    assert total(run.region, "instructions")[::2] == (int(run.stdout), "counted")


def test_breakpoints_still_fire_after_an_attach_has_ended(start, attach, build):
    target = start(build("triggers/hot.c"), 1, 0)
    for _ in range(3):
        hwmon = attach(target, "-f", "mix", "--engine", "ring")
        wait_until_it_has_run(target.pid)
        run = hwmon.end()
        assert run.status == 0 and total(run.region, "instructions")[0] > 0, run.stderr
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


@pytest.mark.parametrize("asked_to_stop", ["once", "twice"])
def test_leaving_a_thread_that_has_stopped_on_a_breakpoint(start, attach, build, asked_to_stop):
    """hwmon ends, and what the thread runs after its last step is not added to the open call."""
    target = start(build("triggers/hot.c"), 1, 0)
    change = LEAVING_AT_THE_ENTRY.format(is_asked_once=asked_to_stop == "once")
    hwmon = attach(target, "-f", "mix", "--engine", "ring", change=change)
    wait_until_it_has_run(target.pid)
    run = hwmon.end()
    count = run.region["total"]["counts"]["instructions"]
    assert count["value"] < 2 * count["per_call"]["median"] * run.region["total"]["calls"]
    target.tell()
    assert target.finish()[:2] == (0, "right\n")
