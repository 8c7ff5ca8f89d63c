"""The runtime's clock of time on a CPU, run in this process."""

import ctypes
import time

import pytest

from hwmon.kernel import perf, process
from hwmon.triggers.patch.runtime import events, rehearsal
from hwmon.triggers.patch.runtime.layout import SYMBOLS, C, ffi

ClockFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
OFF_CPU = 0.02


@pytest.mark.parametrize("is_leaving", [False, True])
def test_a_switch_in_the_middle_of_a_reading_is_not_time_on_the_cpu(is_leaving):
    if objection := events.machine_objection():
        pytest.skip(objection)
    real_clock, pauses = ClockFunction(process.own_clock_gettime()), [OFF_CPU]

    @ClockFunction
    def clock_that_loses_the_cpu_once(which, result):
        if pauses:
            time.sleep(pauses.pop())
        return real_clock(which, result)

    columns = events.Columns([perf.DUMMY])
    with perf.Group([perf.DUMMY], 0, -1, perf.ATTR_PINNED) as group:
        group.switch(True)
        with rehearsal._own_runtime(group, columns) as (start, memory):
            clock = start + C.TABLES_AT + ffi.offsetof("struct tables", "clock_gettime")
            ctypes.c_void_p.from_address(clock).value = ctypes.cast(
                clock_that_loses_the_cpu_once, ctypes.c_void_p
            ).value
            ctypes.c_uint64.from_address(start + C.PRIVATE_AT).value = not is_leaving
            before = group.read()[perf.TIME_ENABLED_WORD]
            process.call(start + SYMBOLS["read_into_latest"], memory.address)
            reading, after = memory.state.latest[C.ON_CPU], group.read()[perf.TIME_ENABLED_WORD]
    slack = OFF_CPU * 1e9 / 4
    assert not pauses and before - slack < reading < after + slack
