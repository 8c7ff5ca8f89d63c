"""Changes against a baseline, noise, and limits."""

import random

import pytest

from hwmon.analysis.baseline import compare
from hwmon.analysis.ranks import merge_ranks
from hwmon.analysis.runs import average_runs
from hwmon.result import NOT_COUNTED, Count, Exit, Status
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
    assert compare(crashed, runs(100), [(FAULTS, 2)]).checks[0].outcome == "unknown"


def test_differences_in_the_set_up_are_noted():
    before = result(region([{"a": 1, "b": 1}]), region([{"a": 1}], "gone"), host="other")
    after = result(region([thread(1, {"a": 2}, calls=2)]))
    codes = [note.code for note in compare(after, before).notes]
    assert codes == ["machines-differ", "events-differ", "regions-differ", "calls-differ", "noise-unknown"]
    assert compare(after, after).notes == ()
