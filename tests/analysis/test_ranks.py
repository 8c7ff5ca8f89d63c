"""Merging the results of a job's ranks."""

import math
import random

import pytest

from hwmon.analysis import percentiles
from hwmon.analysis.balance import imbalance_without_helpers, saving_ns, without_threads
from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.metrics import add_metrics
from hwmon.plan import EventRequest
from hwmon.result import Count, Hotspot, PerCall, Profile, Spread, Status, ThreadProfile
from tests.report.samples import FAULTS, region, result, socket, thread


def messages(merged):
    return {note.code: note.message for note in merged.notes}


def test_totals_are_sums_with_their_spread_over_ranks():
    merged = merge_ranks([result(region([10 * (rank + 1)] * 2), rank=rank) for rank in (2, 0, 1)])
    (only,) = merged.regions
    assert [(row.rank, row.counts[FAULTS].value) for row in only.threads][::2] == [(0, 10), (1, 20), (2, 30)]
    assert (only.total.calls, only.total.counts[FAULTS].value) == (6, 120)
    assert only.total.counts[FAULTS].spread == Spread(3, 40, 20, 20, 60)


def test_a_socket_of_one_host_counts_once():
    readings = [("a", 100), ("a", 104), ("b", 50)]
    merged = merge_ranks(
        [result(region([1], shared=[socket(0, n), socket(1, 1)]), host=host) for host, n in readings]
    )
    (only,) = merged.regions
    assert [(row.host, row.id) for row in only.shared] == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    assert only.total.counts["l3-misses"].value == 104 + 1 + 50 + 1
    assert "shared-counted-once" in messages(merged)


def test_a_rank_that_never_entered_does_not_spoil_the_total():
    merged = merge_ranks([result(region([7])), result(region([None]))])
    assert merged.regions[0].total.counts[FAULTS][:2] == (7, Status.COUNTED)


def test_an_event_that_a_rank_lacks_is_partial():
    merged = merge_ranks([result(region([{"a": 1, "b": 2}])), result(region([{"a": 1}]))])
    assert merged.regions[0].total.counts["b"][:2] == (2, Status.PARTIAL)
    assert "merged-differ" in messages(merged)


def test_a_missing_rank_is_noticed():
    assert "missing" in messages(merge_ranks([result(region([1]), rank=rank) for rank in (0, 2)]))["merged"]


@pytest.mark.parametrize("saved", [lambda whole: whole, without_threads])
def test_work_imbalance_is_over_the_threads_of_all_ranks_that_entered(saved):
    def rank(number, work):
        rows = region([thread(1, 5, work_ns=work, wait_ns=8 - work), thread(2, None)], active_ns=8 + number)
        return saved(result(rows._replace(total=rows.total._replace(work_ns=work)), rank=number))

    (only,) = add_metrics(merge_ranks([rank(0, 2), rank(1, 8)]), EventRequest()).regions
    assert (only.total.metrics["work-imbalance"], saving_ns(only)) == pytest.approx((1.6, 3))
    assert [(row.rank, row.total.work_ns, row.active_ns) for row in only.ranks] == [(0, 2, 8), (1, 8, 9)]


def test_idle_helpers_stay_out_of_the_mean():
    rows = [
        thread(n, {"task-clock": ns}, calls=None)._replace(wall_ns=9) for n, ns in enumerate((900, 3, 900, 9))
    ]
    (whole,) = add_metrics(result(region(rows, None)), EventRequest()).regions
    assert imbalance_without_helpers(whole, "task-clock") == 1


def test_statistics_per_call_and_profiles_are_kept():
    def rank(number, cost, calls):
        rows = region([thread(1, cost * calls, calls=calls)])
        total = rows.total._replace(counts={FAULTS: Count(cost * calls, per_call=PerCall(*[cost] * 4))})
        spots = (Hotspot("work", "prog", cost),)
        profile = Profile(FAULTS, 1, cost, 0, spots, (ThreadProfile(1, 1, "prog", cost, spots),))
        return result(rows._replace(total=total), rank=number, profile=profile)

    merged = merge_ranks([rank(0, 10, 90), rank(1, 30, 10)])
    assert merged.regions[0].total.counts[FAULTS].per_call == PerCall(10, 10, 30, 30)
    assert (merged.profile.hotspots[0].samples, [row.rank for row in merged.profile.threads]) == (40, [0, 1])


def test_merged_percentiles_lie_between_the_parts_and_near_the_truth():
    def summary(calls):
        return [sorted(calls)[max(math.ceil(share * len(calls)) - 1, 0)] for share in percentiles.PER_CALL]

    chance = random.Random(5)
    for _ in range(50):
        centres = [chance.uniform(900, 1100) for _ in range(chance.randint(2, 20))]
        ranks = [[chance.gauss(centre, 100) for _ in range(chance.randint(100, 300))] for centre in centres]
        parts = [(len(calls), summary(calls)) for calls in ranks]
        merged, truth = (
            percentiles.merge_percentiles(parts, percentiles.PER_CALL),
            summary([call for calls in ranks for call in calls]),
        )
        assert (merged[0], merged[-1]) == (truth[0], truth[-1]) and merged == pytest.approx(truth, rel=0.1)
        assert min(own[1] for _, own in parts) <= merged[1] <= max(own[1] for _, own in parts)
