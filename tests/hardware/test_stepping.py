"""A thread that stops on a breakpoint for another reason keeps its breakpoints, and repeats no hit.

On arm64 a thread gets past a breakpoint with a single step, which such a stop interrupts.
"""

from tests.support import total, wait_until_it_has_run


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
