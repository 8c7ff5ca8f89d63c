"""Speed-up, efficiency, and where scaling stops."""

import pytest

from hwmon.analysis.merging.runs import average_runs
from hwmon.analysis.scaling import side_by_side
from hwmon.result import Exit, Load
from tests.report.samples import region, result


def timed(label, **walls):
    regions = (region([1], name, active_ns=wall) for name, wall in walls.items())
    return result(*regions, label=label, environment={"affinity": "0-1,4-5"})


def notes(series):
    return {note.code: note.message for note in series.notes}


def test_values_are_put_in_order_and_the_regions_that_stop_are_named():
    walls = {8: (125, 480), 1: (800, 800), 4: (200, 450), 2: (400, 500)}
    series = side_by_side([timed(f"OMP_NUM_THREADS={n}", good=a, poor=b) for n, (a, b) in walls.items()])
    good, poor, whole = series.curves
    assert [(step.speed_up, step.efficiency) for step in good.steps] == [(1, 1), (2, 1), (4, 1), (6.4, 0.8)]
    assert (good.stops_at, poor.stops_at, whole.name) == (None, "OMP_NUM_THREADS=2", None)
    assert "only 4 CPUs" in notes(series)["too-few-cpus"]


@pytest.mark.parametrize(("labels", "efficiency"), [(("old", "new"), None), (("SIZE=2", "SIZE=4"), 0.25)])
def test_only_more_workers_are_expected_to_be_faster(labels, efficiency):
    series = side_by_side([timed(labels[0], work=100), timed(labels[1], work=200)])
    assert series.curves[0].steps[1][3:5] == (0.5, efficiency)
    assert "stops-scaling" not in notes(series)


def test_noise_is_not_taken_for_the_end_of_scaling():
    def stops_at(*walls):
        runs = average_runs([timed("THREADS=2", work=wall) for wall in walls])
        return side_by_side([timed("THREADS=1", work=100), runs]).curves[0].stops_at

    assert (stops_at(89, 90, 91), stops_at(50, 90, 130)) == ("THREADS=1", None)


def test_a_slowdown_is_called_one():
    walls = {1: (800, 800), 2: (400, 790), 4: (1000, 820)}
    series = side_by_side([timed(f"THREADS={n}", worse=a, level=b) for n, (a, b) in walls.items()])
    worse, level, _ = series.curves
    assert [step.is_slower for step in (*worse.steps, *level.steps)] == [False, False, True, *[False] * 3]
    first, second = (note.message for note in series.notes if note.code == "stops-scaling")
    assert first == "worse slows down past THREADS=2: with THREADS=4 it takes 2.50 times as long."
    assert second.startswith("Scaling stops at THREADS=1 for level")


def test_noise_is_not_taken_for_a_slowdown():
    def curve(*walls):
        runs = average_runs([timed("THREADS=2", work=wall) for wall in walls])
        return side_by_side([timed("THREADS=1", work=100), runs]).curves[0]

    steady, noisy = curve(119, 120, 121), curve(80, 120, 160)
    assert steady.steps[1].is_slower and steady.slowest == steady.steps[1]
    assert not noisy.steps[1].is_slower and noisy.slowest is None


def test_the_program_is_not_blamed_for_a_time_that_is_mostly_hwmons():
    ours = result(region([1], active_ns=900, mostly_overhead=True), label="THREADS=4")
    series = side_by_side([timed("THREADS=1", work=100), timed("THREADS=2", work=50), ours])
    assert series.curves[0].stops_at is None


@pytest.mark.parametrize("failure", [{"exit": Exit(None, 11)}, {"load": Load(("client",), Exit(1, None))}])
def test_a_failed_run_or_a_missing_region_has_no_speed_up(failure):
    crashed = timed("N=2", work=1)._replace(**failure)
    series = side_by_side([timed("N=1", work=100), crashed, timed("N=3", other=5)])
    assert [step.speed_up for step in series.curves[0].steps] == [1, None, None]
    assert "N=2" in notes(series)["step-failed"]


def test_the_whole_run_is_left_out_where_hwmon_took_much_of_it():
    slowed = [timed(f"THREADS={n}", work=100 // n)._replace(added_ns=40_000_000) for n in (1, 2)]
    assert [curve.name for curve in side_by_side(slowed).curves] == ["work"]
