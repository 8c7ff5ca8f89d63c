"""The log of single calls, without a program."""

import random
import time
from unittest.mock import Mock

from hwmon.counting.calls.log import CallLog
from hwmon.counting.gate import Gate
from hwmon.counting.reading import Reading, Readings
from hwmon.plan import GateSettings


def test_a_call_is_left_out_if_counting_was_switched_during_it():
    log = CallLog()
    log.gate = gate = Gate(GateSettings(start=False), Mock(), Mock())
    while_off = Reading(gate.now(), ())
    gate.switch(True)
    log.add("f", while_off, Reading(gate.now(), ()), False, True)
    before, start, after = time.monotonic_ns(), Reading(gate.now() + 1, ()), time.monotonic_ns()
    log.add("f", start, Reading(start.time + 5, ()), False, True)
    gate.switch(False)
    log.add("f", start, Reading(gate.now(), ()), False, True)
    (call,) = log.times["f", False].slowest
    assert call.wall_ns == 5 and before <= call.start <= after + 1


def test_batches_keep_the_slowest_and_the_percentiles():
    chance, log, walls = random.Random(1), CallLog(), []
    for _ in range(20):
        walls += (batch := [round(chance.lognormvariate(8, 2)) for _ in range(500)])
        log.add_many("f", Readings([0] * 500, []), Readings(batch, []), False)
    times = log.times["f", False]
    walls.sort()
    assert [call.wall_ns for call in times.slowest] == walls[:-11:-1]
    for found, true in zip(times.histogram.per_mille(500, 999), (walls[4999], walls[9989]), strict=True):
        assert abs(found - true) <= true / 100
    assert sum(bucket.calls for bucket in times.histogram.buckets()) == len(walls)


def test_a_hold_counts_only_where_it_overlaps_the_call():
    log = CallLog()
    log.add("f", Reading(100, ()), Reading(200, ()), False, True)
    log.add_hold(end=90, duration=50)
    log.add_hold(end=260, duration=90)
    assert log.held_during(log.times["f", False].slowest[0]) == 30
