"""Merging the results of a job's ranks."""

from hwmon.analysis.ranks import merge_ranks
from hwmon.result import Spread, Status
from tests.report.samples import FAULTS, region, result, socket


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
