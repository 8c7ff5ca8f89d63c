"""The joining and sharing out of time off the CPU, on seeded inputs."""

import random
from collections import Counter
from itertools import accumulate, pairwise

import pytest

from hwmon.counting.calls.waiting import NO_WAITING, Waiting
from hwmon.counting.off_cpu.pieces import HELD, RUNNABLE, UNSEEN, WAKING, OffCpuPiece, OffCpuPieces
from hwmon.counting.off_cpu.waking import shared_out
from hwmon.result import WallSplit
from hwmon.session.waiting.causes import Causes, SeenSleeps, estimated_parts, split
from hwmon.session.waiting.sleepers import SleepPlace

READ, NAP = SleepPlace((), "io", "read"), SleepPlace((), "sleep", "nanosleep")
REASONS = {READ: "io", NAP: "sleep"}
PATHS = (), ("a",), ("a", "b")
MS = 1_000_000


def sleeps(cause, each_ns, times, path=("a",)):
    return OffCpuPiece(0, path, cause, each_ns.bit_length(), each_ns * times, times)


def split_of(pieces, wall_ns, lost_ns=0):
    row = split(wall_ns, 0, NO_WAITING, Causes.of(pieces, SeenSleeps(pieces)), lost_ns, REASONS)
    return row.wall_split, estimated_parts(row.wall_split, row.doubt)


@pytest.mark.parametrize("seed", range(20))
def test_each_nanosecond_goes_to_the_path_of_its_time_also_after_compacting(seed):
    chance = random.Random(seed)
    moves = [(when, chance.choice(PATHS)) for when in sorted(chance.choices(range(1000), k=40))]
    bounds = pairwise(accumulate(chance.choices(range(30), k=70)))
    stretches = [(*each, chance.choice((RUNNABLE, READ)), 0) for each in bounds if chance.random() < 0.6]
    edges = [when for when, _ in chance.sample(moves, 6)]

    def key(when, path, cause):
        return sum(edge <= when for edge in edges), path, cause

    expected = Counter(
        key(when, path, cause)
        for start, end, cause, _ in stretches
        for when in range(start, end)
        if (path := next((path for moved, path in reversed(moves) if moved <= when), ()))
    )
    pieces = OffCpuPieces()
    pieces.add(stretches, moves)
    pieces.compact(edges)
    assert {key(*piece[:3]): piece.ns for piece in pieces.joined()} == expected


@pytest.mark.parametrize("seed", range(20))
def test_sharing_out_keeps_to_each_limit_and_loses_nothing(seed):
    chance = random.Random(seed)
    limits, total = chance.choices(range(100), k=chance.randrange(1, 9)), chance.randrange(500)
    parts = shared_out(total, limits)
    assert sum(parts) == min(total, sum(limits))
    assert all(
        part == limit or max(parts) - 1 <= part < limit for part, limit in zip(parts, limits, strict=True)
    )


@pytest.mark.parametrize("seed", range(50))
def test_the_parts_add_up_whatever_the_records_say(seed):
    chance = random.Random(seed)
    kinds = RUNNABLE, WAKING, HELD, UNSEEN, READ, NAP
    pieces = [sleeps(chance.choice(kinds), chance.randrange(1, 10**7), 3) for _ in range(chance.randrange(6))]
    wall_ns, cpu_ns, lost_ns, *waiting = (chance.randrange(10 ** chance.randrange(10)) for _ in range(7))
    causes = Causes.of(pieces, SeenSleeps(pieces))
    parts = split(wall_ns, cpu_ns, Waiting(*waiting), causes, lost_ns, REASONS).wall_split
    assert sum(parts) == wall_ns and min(parts) >= 0


def test_an_unseen_sleep_takes_after_those_of_its_length():
    pieces = [sleeps(READ, 100_000, 1), sleeps(UNSEEN, 100_000, 99), sleeps(NAP, 10 * MS, 3)]
    assert split_of(pieces, 40 * MS) == (WallSplit(io=10 * MS, sleep=30 * MS), ("io",))


def test_one_that_is_like_none_is_other():
    pieces = [sleeps(UNSEEN, 100_000, 100), sleeps(NAP, 10 * MS, 3), sleeps(READ, 100_000, 1, ("b",))]
    assert split_of(pieces, 40 * MS + 100_000) == (WallSplit(other=10 * MS, sleep=30 * MS, io=100_000), ())


def test_time_without_records_is_estimated_only_as_far_as_some_were_lost():
    pieces = [sleeps(READ, MS, 10), sleeps(NAP, 10 * MS, 1)]
    assert split_of(pieces, 50 * MS) == (WallSplit(io=10 * MS, sleep=10 * MS, other=30 * MS), ())
    assert split_of(pieces, 50 * MS, 20 * MS) == (
        WallSplit(io=30 * MS, sleep=10 * MS, other=10 * MS),
        ("io",),
    )
