"""Changes against a baseline, noise, and limits."""

import random

import pytest

from hwmon.analysis.baseline import compare, in_reading_order
from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.merging.runs import average_runs
from hwmon.analysis.metrics import add_metrics
from hwmon.plan import EventRequest
from hwmon.result import NOT_COUNTED, Count, Exit, Load, Simulator, Status
from tests.report.samples import FAULTS, region, result, thread


def runs(*values):
    return average_runs([result(region([value])) for value in values])


@pytest.mark.parametrize(
    ("before", "after", "percent", "verdict"),
    [
        ([100], [100], 0, "same"),
        ([100], [150], 50, "higher"),
        ([0], [1], None, "higher"),
        ([100, 100], [99, 99], -1, "lower"),
        ([90, 100, 110], [95, 105, 115], 5, "within-noise"),
        ([90, 100, 110], [130], 30, "within-noise"),
        ([99, 100, 101], [130], 30, "higher"),
        ([100], [NOT_COUNTED], None, "not-compared"),
    ],
)
def test_verdicts(before, after, percent, verdict):
    (change,) = compare(runs(*after), runs(*before)).changes
    assert (change.percent, change.verdict) == (percent, verdict)


@pytest.mark.parametrize("sizes", [(5, 5), (5, 1), (3, 10)])
def test_noise_alone_is_called_a_change_about_once_in_twenty(sizes):
    chance = random.Random(3)
    trials = ([runs(*(chance.gauss(1000, 30) for _ in range(n))) for n in sizes] for _ in range(600))
    alarms = sum(compare(*pair).changes[0].verdict != "within-noise" for pair in trials)
    assert 0.02 < alarms / 600 < 0.08


def test_imbalance_between_ranks_is_not_noise():
    before, after = (merge_ranks([result(region([1])), result(region([n]))]) for n in (1000, 1100))
    assert compare(after, before).changes[0].verdict == "higher"


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (region([100]), region([102]), "passed"),
        (region([100]), region([103]), "failed"),
        (region([0]), region([1]), "failed"),
        (region([0]), region([0]), "passed"),
        (region([100]), region([None]), "unknown"),
        (region([100]), region([{"other": 1}]), "unknown"),
        (region([100]), region([100], "renamed"), "unknown"),
        (region([100]), region([Count(50, Status.PARTIAL)]), "unknown"),
    ],
)
def test_limits(before, after, outcome):
    (check,) = compare(result(after), result(before), [(FAULTS.upper(), 2)]).checks
    assert check.outcome == outcome


def test_a_run_that_crashed_early_does_not_pass():
    crashed = result(region([1]), exit=Exit(None, 11))
    still_running = result(region([1]), exit=None)
    for run in (crashed, average_runs([still_running, crashed])):
        assert compare(run, runs(100), [(FAULTS, 2)]).checks[0].outcome == "unknown"


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [(Exit(0, None), "passed"), (None, "passed"), (Exit(1, None), "unknown"), (Exit(None, 9), "unknown")],
)
def test_a_run_whose_load_failed_does_not_pass(ending, outcome):
    whole = result(region([100]), exit=None, load=Load(("client",), Exit(0, None)))
    last = whole._replace(load=Load(("client",), ending))
    for run in (last, merge_ranks([whole, last]), average_runs([whole, last])):
        assert compare(run, run, [(FAULTS, 2)]).checks[0].outcome == outcome


def test_differences_in_the_set_up_are_noted():
    before = result(region([{"a": 1, "b": 1}]), region([{"a": 1}], "gone"), host="other")
    after = result(region([thread(1, {"a": 2}, calls=2)]))
    codes = [note.code for note in compare(after, before).notes]
    assert codes == ["machines-differ", "events-differ", "regions-differ", "calls-differ", "noise-unknown"]
    assert compare(after, after).notes == ()


def measured(*regions, **fields):
    return add_metrics(result(*regions, **fields), EventRequest())


def leading(comparison):
    return [(change.event, change.verdict) for change in in_reading_order(comparison)[0]]


def scheduled(*work):
    """Three runs of two threads that spin until the slower one is done."""

    def run(noise):
        rows = [
            thread(n, 1000 + noise, work_ns=ns + noise, wait_ns=max(work) - ns) for n, ns in enumerate(work)
        ]
        return measured(region(rows, active_ns=max(work) + noise))

    return average_runs([run(noise) for noise in (0, 10, 20)])


def test_a_better_schedule_reads_as_a_win():
    limits = [("wall", 0), ("work-imbalance", 0)]
    comparison = compare(scheduled(6000, 6000), scheduled(2000, 10000), limits)
    assert leading(comparison) == [
        *((n, "lower") for n in ("wall", "work-imbalance")),
        (FAULTS, "same"),
    ]
    assert all(" fell by " in check.message and "limit" not in check.message for check in comparison.checks)
    worse = compare(scheduled(2000, 10000), scheduled(6000, 6000), limits, ignore_noise=True)
    assert [check.outcome for check in worse.checks] == ["failed", "failed"]


def test_fewer_and_dearer_calls_lead_with_the_change_per_call():
    before, after = (measured(region([thread(1, 1000, calls=calls)])) for calls in (100, 50))
    comparison = compare(after, before, [(FAULTS, 10), (f"{FAULTS}/call", 10), ("calls", 0)])
    assert leading(comparison)[0] == (f"{FAULTS}/call", "higher")
    assert [check.outcome for check in comparison.checks] == ["passed", "failed", "passed"]
    assert f"{FAULTS}/call rose by 100.00%" in comparison.checks[0].message


def test_more_workers_are_not_more_calls():
    def team(size):
        shared = region([1000 // size] * size, active_ns=1000 // size)
        return measured(shared._replace(total=shared.total._replace(invocations=1)))

    comparison = compare(team(4), team(2))
    assert leading(comparison)[0] == ("wall", "lower") and comparison.notes == ()


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ([90, 100, 110], [95, 105, 115], "passed"),
        ([100, 100], [105, 105], "failed"),
        ([100], [105], "failed"),
    ],
)
def test_only_known_noise_is_ignored(before, after, outcome):
    sides = runs(*after), runs(*before), [(FAULTS, 2)]
    assert [compare(*sides, ignore).checks[0].outcome for ignore in (False, True)] == ["failed", outcome]


def test_limits_on_figures_that_are_missing_or_partial_are_unknown():
    simulated = measured(region([1], active_ns=5), simulator=Simulator("Valgrind", {}))
    partial = measured(region([Count(5, Status.PARTIAL)]))
    for side, name in ((simulated, "wall"), (partial, f"{FAULTS}/call"), (partial, "work-imbalance")):
        assert [check.outcome for check in compare(side, side, [(name, 5)]).checks] == ["unknown"]
