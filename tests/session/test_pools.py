"""The hint that a function hands its work to other threads."""

import random
import re

import pytest

from hwmon.session.traced.pool_watch import Looks, works_for_region
from tests.support import each_way_of_counting


def hint(measure, build, mode, *options):
    run = measure(*options, "-f", "compute", build("session/pools.cpp"), mode)
    assert run.region["total"]["calls"] == 4
    return run.note("waits-for-others")


@each_way_of_counting
def test_a_pool_is_noticed_with_its_cpu_time(measure, build, engine):
    note = hint(measure, build, "pool", "--engine", engine)
    assert "--trigger-scope process" in note
    assert 200 < int(re.search(r"Another thread used about (\d+) ms", note)[1]) < 600


def test_short_lived_threads_are_noticed(measure, build):
    assert "--trigger-scope process" in hint(measure, build, "async")


@pytest.mark.parametrize("mode", ["busy", "idle"])
def test_threads_that_take_no_notice_of_the_function_are_not(measure, build, mode):
    assert not hint(measure, build, mode)


def test_chance_alone_rarely_makes_a_pool():
    chance, alarms = random.Random(1), 0
    for _ in range(1000):
        inside, always, duty = Looks(), Looks(), chance.random()
        for is_open in [True, False] * 40:
            is_busy = chance.random() < duty
            for looks in (inside, always) if is_open else (always,):
                looks.add(is_busy, 1)
        alarms += works_for_region(inside, always)
    assert alarms < 5
