"""Means over repeated runs, passes of --exact, and intervals."""

import random

import pytest

from hwmon.analysis.merging.intervals import subtract
from hwmon.analysis.merging.runs import average_runs, join_passes
from hwmon.result import NOT_COUNTED, Count, Exit, Hotspot, Note, PerCall, Profile, Spread, Status
from tests.report.samples import FAULTS, region, result, socket, thread


def values(outcome, event=FAULTS):
    (only,) = outcome.regions
    return [row.counts[event].value for row in (*only.threads, only.total)]


def codes(outcome):
    return [note.code for note in outcome.notes]


def test_mean_and_spread():
    mean = average_runs([result(region([value, 5], shared=[socket(0, value)])) for value in (10, 20, 30)])
    assert (values(mean), mean.runs, codes(mean)) == ([20, 5, 25], 3, [])
    assert mean.regions[0].total.counts[FAULTS].spread == Spread(3, 25, 10, 15, 35)
    assert mean.regions[0].shared[0].counts["l3-misses"].value == 20


def test_a_mean_of_large_counts_loses_no_digit():
    assert values(average_runs([result(region([2**63 + 1]))] * 2))[0] == 2**63 + 1


def test_rows_still_add_up_when_threads_differ():
    mean = average_runs([result(region([10, 30, None])), result(region([10, None, None, 50]))])
    assert (values(mean), codes(mean)) == ([10, 15, None, 25, 50], ["runs-differ"])


def test_a_run_without_a_count_is_not_taken_for_zero():
    mean = average_runs([result(region([10])), result(region([NOT_COUNTED]))])
    assert mean.regions[0].total.counts[FAULTS][:2] == (10, Status.PARTIAL)
    assert codes(mean) == ["runs-incomplete"]


def test_the_first_failure_and_each_kind_of_note_survive():
    runs = [
        result(region([1]), notes=(Note("all", "first"),)),
        result(region([1]), notes=(Note("all", "second"), Note("one", "Odd.")), exit=Exit(3, None)),
    ]
    mean = average_runs(runs)
    assert (mean.exit, mean.notes) == (Exit(3, None), (Note("all", "first"), Note("one", "In run 2: Odd.")))


def test_calls_and_samples_of_all_runs_are_kept():
    def run(size):
        profile = Profile("cpu-clock", 10, size, 1, (Hotspot("f", "prog", size),), (), {"main;f": size})
        return result(region([Count(size, per_call=PerCall(size, size, size, size))]), profile=profile)

    mean = average_runs([run(2), run(6)])
    assert mean.regions[0].threads[0].counts[FAULTS].per_call == PerCall(2, 4, 4, 6)
    assert mean.profile == Profile("cpu-clock", 10, 8, 2, (Hotspot("f", "prog", 8),), (), {"main;f": 8})


@pytest.mark.parametrize(("second", "notes"), [([{"b": 3}, {"b": 4}], []), ([{"b": 3}], ["passes-differ"])])
def test_each_pass_gives_its_own_events(second, notes):
    joined = join_passes([result(region([{"a": 1, "b": NOT_COUNTED}, {"a": 2}])), result(region(second))])
    assert (values(joined, "a"), values(joined, "b")[0], codes(joined)) == ([1, 2, 3], 3, notes)


def test_intervals_add_up_while_threads_and_regions_appear():
    chance = random.Random(2)
    state, previous, sums = {}, None, {}
    for _ in range(40):
        rows = state.setdefault(chance.choice("abc"), [])
        rows += [None] * chance.randrange(1, 3)
        index = chance.randrange(len(rows))
        rows[index] = (rows[index] or 0) + chance.randrange(1000)
        now = result(*(region(state[name], name) for name in sorted(state)))
        for part in subtract(now, previous).regions:
            for index, row in enumerate(part.threads):
                if (value := row.counts[FAULTS].value) is not None:
                    sums[part.name, index] = sums.get((part.name, index), 0) + value
        previous = now
    assert sums == {(name, n): v for name, rows in state.items() for n, v in enumerate(rows) if v is not None}


def test_an_interval_subtracts_calls_and_time():
    before, after = (result(region([thread(1, 10 * n, calls=n)]), elapsed_ns=100 * n) for n in (2, 5))
    interval = subtract(after, before)
    assert (interval.elapsed_ns, interval.regions[0].total[:3]) == (300, (3, 3000, {FAULTS: Count(30)}))


def test_work_and_waiting_are_averaged_and_unknown_where_a_run_lacks_them():
    runs = [result(region([thread(1, 5, work_ns=work, wait_ns=4), thread(2, None)])) for work in (10, 30)]
    worker, idle = average_runs(runs).regions[0].threads
    assert (worker.work_ns, worker.wait_ns, idle.work_ns) == (20, 4, None)
    assert subtract(runs[1], runs[0]).regions[0].threads[0].work_ns == 20
    assert average_runs([*runs, result(region([5, None]))]).regions[0].threads[0].work_ns is None


def test_a_note_about_one_region_does_not_hide_that_of_another_run_about_another():
    runs = [result(region([1], "a"), region([1], "b"), notes=(Note("odd", "Odd.", name),)) for name in "ab"]
    assert average_runs(runs).notes == (
        Note("odd", "In run 1: Odd.", "a"),
        Note("odd", "In run 2: Odd.", "b"),
    )
