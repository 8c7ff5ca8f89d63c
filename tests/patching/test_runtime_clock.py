"""The runtime's clock of time on a CPU, run in this process."""

import ctypes
import statistics
import time

import pytest

from hwmon.events.scheduling.core_types import ThreadGroups
from hwmon.kernel import perf, process
from hwmon.kernel.built.runtime_types import C
from hwmon.triggers.patch.runtime import events, rehearsal
from hwmon.triggers.patch.runtime.layout import SYMBOLS, place_in_tables

ClockFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
OFF_CPU, BUSY = 0.02, 0.002


def test_a_switch_in_the_middle_of_a_reading_is_not_time_on_the_cpu():
    if objection := events.machine_objection():
        pytest.skip(objection.reason)
    real_clock, pauses = ClockFunction(process.own_clock_gettime()), [OFF_CPU]

    @ClockFunction
    def clock_that_loses_the_cpu_once(which, result):
        if pauses:
            time.sleep(pauses.pop())
        return real_clock(which, result)

    columns = events.Columns(ThreadGroups(((perf.DUMMY,),)))
    with perf.Group([perf.DUMMY], 0, -1, perf.ATTR_PINNED) as group:
        group.switch(True)
        with rehearsal.own_runtime([group], columns) as (start, memory):
            clock = start + place_in_tables("clock_gettime")
            ctypes.c_void_p.from_address(clock).value = ctypes.cast(
                clock_that_loses_the_cpu_once, ctypes.c_void_p
            ).value
            before = group.read()[perf.TIME_ENABLED_WORD]
            process.call(start + SYMBOLS["read_into_latest"], memory.in_process.state)
            reading, after = memory.state.latest[C.ON_CPU], group.read()[perf.TIME_ENABLED_WORD]
    slack = OFF_CPU * 1e9 / 4
    assert not pauses and before - slack < reading < after + slack


def test_event_that_is_added_between_a_switch_and_a_reading_is_no_time_on_the_cpu():
    """The kernel then writes the thread's pages anew, as if it had only just come onto the CPU."""
    if objection := events.machine_objection():
        pytest.skip(objection.reason)
    columns = events.Columns(ThreadGroups(((perf.DUMMY,),)))
    with perf.Group([perf.DUMMY], 0, -1, perf.ATTR_PINNED) as group:
        group.switch(True)
        with rehearsal.own_runtime([group], columns) as (start, memory):
            errors = []
            for _ in range(9):
                time.sleep(0.001)
                process.call(start + SYMBOLS["read_into_latest"], memory.in_process.state)
                time.sleep(0.001)
                until = time.thread_time() + BUSY
                while time.thread_time() < until:
                    pass
                with perf.Group([perf.DUMMY], 0, -1, perf.ATTR_PINNED) as another:
                    another.switch(True)
                process.call(start + SYMBOLS["read_into_latest"], memory.in_process.state)
                errors.append(memory.state.latest[C.ON_CPU] - group.read()[perf.TIME_ENABLED_WORD])
    assert abs(statistics.median(errors)) < BUSY * 1e9 / 4
