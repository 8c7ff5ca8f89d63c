"""From the words of a reading to counts and metrics."""

import pickle
import random

import pytest

from hwmon.analysis.metrics import add_metrics
from hwmon.errors import UsageError
from hwmon.events import formula
from hwmon.events.diagnosis.count_notes import notes_about_counts
from hwmon.events.planning import plan_counters
from hwmon.events.scheduling.counter_plan import Part, Recipe
from hwmon.plan import EventRequest
from hwmon.result import NOT_COUNTED, Count, Event, Machine, Region, Result, Status, Thread, Total, add_counts


@pytest.fixture(scope="module")
def plan():
    (plan,) = plan_counters(EventRequest(("faults,task-clock",)))
    return pickle.loads(pickle.dumps(plan))


@pytest.mark.parametrize(
    ("enabled", "running", "value", "count", "codes"),
    [
        (100, 100, 7, Count(7), []),
        (100, 25, 7, Count(28, Status.SCALED, 0.25), ["scaled"]),
        (100, 0, 0, NOT_COUNTED, ["never-scheduled"]),
        (0, 0, 0, Count(0), []),
    ],
)
def test_time_running_decides_the_status(plan, enabled, running, value, count, codes):
    counts = plan.thread_counts([2, enabled, running, value, 0])
    assert counts["faults"] == count
    assert [note.code for note in notes_about_counts(plan, [counts])] == codes


def test_terms_point_at_each_events_word(plan):
    assert plan.terms() == {"faults": ((3, 1),), "task-clock": ((4, 1),)}


def test_a_difference_is_never_negative(plan):
    difference = Recipe(plan.recipes[0].event, (Part(((3, 1), (4, -1)), (0,)),))
    assert difference.read([2, 9, 9, 5, 8]) == Count(0, Status.APPROXIMATE)


def test_core_types_that_also_take_turns_are_scaled_together():
    assert Part(((3, 1), (7, 1)), (0, 4)).read([1, 100, 30, 6, 1, 100, 20, 4]) == Count(
        20, Status.SCALED, 0.5
    )


def test_a_thread_that_ran_only_where_the_event_is_lacking_is_not_counted():
    assert Part(((3, 1),), (0, 4), blind=(4,)).read([1, 100, 0, 0, 1, 100, 100, 9]) == NOT_COUNTED


def region_with(rows, *metrics, name="work"):
    """The region of a result whose threads have these counts, 2 calls and half a second each."""
    rows = [{key: v if isinstance(v, Count) else Count(v) for key, v in row.items()} for row in rows]
    threads = tuple(Thread(1, tid, 0, "t", 2, 500_000_000, row) for tid, row in enumerate(rows))
    sums = {event: add_counts(row[event] for row in rows) for event in rows[0]}
    region = Region(name, None, (), threads, Total(2 * len(rows), 500_000_000 * len(rows), sums))
    result = Result((), None, 0, tuple(map(Event, sums)), (region,), (), Machine("", "", "", None, ""))
    return add_metrics(result, EventRequest(metrics=metrics)).regions[0]


def test_built_in_metrics():
    region = region_with(
        [
            {"PAPI_TOT_INS": 4000, "Cycles": 2000, "branches": 500, "branch-misses": 20},
            {"PAPI_TOT_INS": 12000, "Cycles": NOT_COUNTED, "branches": 0, "branch-misses": 0},
        ]
    )
    first, second = (thread.metrics for thread in region.threads)
    assert (first["ipc"], first["branch-miss-percent"], first["branch-mpki"], first["Cycles/call"]) == (
        2,
        4,
        5,
        1000,
    )
    assert not second.keys() & {"ipc", "branch-miss-percent", "Cycles/call"}
    assert region.total.metrics["PAPI_TOT_INS-imbalance"] == 1.5
    assert "ipc" not in region.total.metrics, "all the instructions over some of the cycles"


def test_a_ratio_needs_the_same_level_on_both_sides():
    metrics = region_with([{"instructions:k": 6, "cycles:k": 3, "cycles:u": 1}]).total.metrics
    assert {name: value for name, value in metrics.items() if name.startswith("ipc")} == {"ipc:k": 2}


def test_a_total_has_a_rate_only_when_its_time_is_known():
    rows = [{"PAPI_FP_OPS": 10**9}] * 2
    assert region_with(rows).threads[0].metrics["gflops"] == 2
    assert "gflops" not in region_with(rows).total.metrics
    assert region_with(rows, name=None).total.metrics["gflops"] == 4


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("page-faults-faults", 6),
        ("PAGE-FAULTS / cpu/event=0x3c,umask=1/ * 1e2", 200),
        ("-(faults + .5) * calls / seconds", -18),
        ("faults / (faults - 4)", None),
        ("1e308 * faults", None),
    ],
)
def test_user_formulas(text, value):
    region = region_with([{"page-faults": 10, "faults": 4, "cpu/event=0x3c,umask=1/": 5}], f" mine = {text}")
    assert region.threads[0].metrics.get("mine") == value


@pytest.mark.parametrize(
    "option",
    [
        "x",
        "=1",
        "x=",
        "x=cycles",
        "x=faults**2",
        "x=faults//2",
        "x=faults(1)",
        "x=(1",
        "x=()",
        "x=1 2",
        "x=__import__('os')",
        "x=" + "(" * 400,
        "x=" + "1+" * 10**5,
    ],
    ids=lambda option: option[:20],
)
def test_bad_formulas_are_refused_when_planning(option):
    with pytest.raises(UsageError):
        plan_counters(EventRequest(("faults",), metrics=(option,)))


def test_formulas_agree_with_arithmetic():
    generator = random.Random(7)

    def expression(depth):
        if not depth:
            return generator.choice([("a-b", 3.0), ("a", 5.0), ("2.5", 2.5)])
        (left, x), (right, y) = expression(depth - 1), expression(generator.randrange(depth))
        symbol, value = generator.choice([("+", x + y), ("-", x - y), ("*", x * y)])
        return f"({left} {symbol} {right})", value

    for _ in range(200):
        text, value = expression(4)
        assert formula.parse("x", text, {"a": "a", "a-b": "a-b"}).evaluate({"a": 5.0, "a-b": 3.0}) == value


def test_many_readings_at_once_give_the_same_counts_as_one_by_one():
    (counters,) = plan_counters(EventRequest(("page-faults",)))
    # Exact, zero, scaled, never scheduled, and below zero.
    rows = [(0, 10, 10, 7), (0, 10, 10, 0), (0, 10, 5, 7), (0, 10, 0, 0), (0, 10, 10, -1)]
    assert counters.counts_of_each(rows) == list(map(counters.thread_counts, rows))
