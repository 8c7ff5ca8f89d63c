"""The causes of wall time, the locks and the nodes' balance, through every way of combining results."""

import json
import random

import pytest

from hwmon.analysis.balance import WORK
from hwmon.analysis.matching import spread_of
from hwmon.analysis.merging.intervals import subtract
from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.merging.runs import average_runs, join_passes
from hwmon.analysis.metrics import add_metrics
from hwmon.analysis.throttling import throttled_alike
from hwmon.errors import UsageError
from hwmon.plan import EventRequest
from hwmon.report.saved import load_labelled
from hwmon.result import (
    PLACES_KEPT,
    Blocked,
    Bucket,
    Busiest,
    Count,
    InnerRegion,
    Lock,
    LockPath,
    Node,
    SlowCall,
    Spread,
    Status,
    WallPerCall,
    WallSplit,
    add_splits,
)
from tests.report.samples import FAULTS, region, render_json, result, thread

SEEDS = range(40)
COMBINATIONS = [average_runs, join_passes, merge_ranks]


def node(path, work, first_tid=100, **fields):
    """`work` has that of each thread."""
    spread = spread_of(work) or Spread(1, work[0], 0, work[0], work[0])
    known = {
        "work_ns": sum(work),
        "wait_ns": 0,
        "active_ns": max(work),
        "wall_split": WallSplit(cpu=sum(work)),
        "per_thread": {WORK: spread},
        "busiest": Busiest(100, first_tid + work.index(max(work)), "worker", max(work)),
    }
    return Node(tuple(path), len(work), sum(work), {FAULTS: Count(1)}, **(known | fields))


def explained(*splits, name="a", blocked_in=(), **fields):
    """A region with a thread for each split. None is one that never ran."""
    threads = [
        thread(100 + n, 1, wall_split=split, **fields)._replace(wall_ns=sum(split))
        if split
        else thread(100 + n, None)
        for n, split in enumerate(splits)
    ]
    whole, ran = region(threads, name), [split for split in splits if split]
    total = whole.total._replace(
        wall_split=add_splits(ran) if ran else None, blocked_in=tuple(blocked_in), **fields
    )
    return whole._replace(total=total)


def random_result(chance, rank=None):
    """Its times are a few ns, so that rounding matters."""

    def split():
        return WallSplit(*(chance.choice([0, 0, 1, chance.randrange(9)]) for _ in WallSplit._fields))

    def paths():
        return tuple(LockPath((name,), chance.randrange(1, 50)) for name in chance.sample("pqrs", 2))

    places = [
        Blocked("io", "read", (name,), chance.randrange(1, 99)) for name in chance.sample("abcdefghijklmn", 6)
    ]
    first = explained(
        split(), *(chance.choice([split(), None]) for _ in range(chance.randrange(3))), blocked_in=places
    )
    parts = split()
    call = SlowCall(
        0, 0.5, sum(parts), 100, 100, "worker", {}, wall_split=parts, inside=(InnerRegion("b", 1, 2),)
    )
    total = first.total._replace(
        wall_per_call=WallPerCall(1, 1, 1, 1, 1), wall_histogram=(Bucket(1, 2, 1),), slowest_calls=(call,)
    )
    tree = [
        node(
            path, [chance.randrange(1, 9) for _ in range(chance.randrange(1, 4))], wall_split=parts
        )._replace(wall_ns=sum(parts))
        for path in ["a", *chance.sample(["ab", "b"], chance.randrange(3))]
        for parts in [split()]
    ]
    locks = [
        Lock(name, chance.randrange(2**40), 100, chance.randrange(50, 99), paths(), paths(), regions={"a": 9})
        for name in chance.sample(["x", "y", None], chance.randrange(4))
    ]
    regions = first._replace(total=total), explained(chance.choice([split(), None]), name="b")
    return result(*regions, rank=rank, tree=tuple(sorted(tree)), locks=tuple(locks))


def random_results(seed, combine):
    chance = random.Random(seed)
    return [
        random_result(chance, n if combine is merge_ranks else None) for n in range(chance.randrange(2, 6))
    ]


def rows_of(outcome):
    for each in outcome.regions:
        yield from (
            each.total,
            *each.threads,
            *each.total.slowest_calls,
            *(rank.total for rank in each.ranks),
        )
    yield from outcome.tree


@pytest.fixture
def reopen(tmp_path):
    def reopen(text):
        (tmp_path / "saved.json").write_text(text)
        return load_labelled([str(tmp_path / "saved.json")])[0]

    return reopen


@pytest.mark.parametrize("combine", COMBINATIONS)
def test_the_parts_still_add_up_exactly_and_all_survives_saving(combine, reopen):
    for seed in SEEDS:
        parts = random_results(seed, combine)
        merged = combine(parts)
        for row in rows_of(merged):
            assert sum(row.wall_split or ()) == row.wall_ns and min(row.wall_split or [0]) >= 0, seed
        share = 1 if combine is merge_ranks else 1 / len(parts)
        exact = add_splits(each.regions[0].total.wall_split for each in parts)
        assert merged.regions[0].total.wall_split == pytest.approx([share * part for part in exact], abs=1)
        assert all(
            got == 0 for got, part in zip(merged.regions[0].total.wall_split, exact, strict=True) if not part
        )
        assert reopen(render_json(merged)) == merged


@pytest.mark.parametrize("combine", COMBINATIONS)
def test_no_waiting_is_lost_or_made_up(combine):
    for seed in SEEDS:
        parts = random_results(seed, combine)
        merged, share = combine(parts), 1 if combine is merge_ranks else 1 / len(parts)
        waits = [lock.wait_ns for lock in merged.locks]
        assert waits == sorted(waits, reverse=True)
        assert sum(waits) == pytest.approx(
            share * sum(k.wait_ns for p in parts for k in p.locks), abs=len(waits)
        )
        places = merged.regions[0].total.blocked_in
        assert len(places) <= PLACES_KEPT and list(places) == sorted(places, key=lambda each: -each.wall_ns)
        for place in places:
            own = [b.wall_ns for p in parts for b in p.regions[0].total.blocked_in if b.path == place.path]
            assert place.wall_ns == pytest.approx(share * sum(own), abs=0.5)


def test_a_nodes_work_is_pooled_over_ranks():
    for seed in SEEDS:
        chance = random.Random(seed)
        work = [
            chance.sample(range(1 + n, 999, 5), chance.randrange(1, 4)) for n in range(chance.randrange(2, 6))
        ]
        ranks = [result(region([1]), rank=n, tree=(node("a", own),)) for n, own in enumerate(work)]
        (merged,) = add_metrics(merge_ranks(ranks), EventRequest()).tree
        everyone = [each for own in work for each in own]
        assert merged.per_thread[WORK] == pytest.approx(spread_of(everyone))
        assert merged.metrics == {
            "work-imbalance": pytest.approx(max(everyone) * len(everyone) / sum(everyone))
        }
        assert max(everyone) == merged.busiest.work_ns == merged.active_ns == max(work[merged.busiest.rank])


def test_a_mean_names_the_thread_that_was_the_busiest_in_most_runs():
    def run(first_tid, work):
        rows = region([thread(first_tid + n, 1) for n in range(2)])
        return result(rows, tree=(node("a", work, first_tid),))

    (usual,) = average_runs([run(10, [9, 3]), run(20, [3, 12]), run(30, [3, 9])]).tree
    assert usual.busiest == Busiest(100, 11, "worker", 10)
    (varying,) = add_metrics(average_runs([run(10, [9, 3]), run(20, [3, 9])]), EventRequest()).tree
    assert (varying.busiest, varying.metrics) == (None, {"work-imbalance": 1.5})


def test_a_node_that_a_run_lacks_adds_nothing_to_its_mean():
    runs = [result(region([1]), tree=(node("a", [8]), *more)) for more in ([node("ab", [2, 6])], [])]
    inner = average_runs(runs).tree[1]
    assert (inner.work_ns, inner.active_ns, inner.wall_split.cpu, inner.per_thread[WORK].max) == (4, 3, 4, 3)


def test_threads_of_runs_are_matched_within_their_rank():
    runs = [
        result(region([thread(tid, 10 * rank, rank=rank) for tid, rank in enumerate(ranks)]))
        for ranks in ([1, 2], [2, 1])
    ]
    mean = average_runs(runs)
    assert [(row.rank, row.counts[FAULTS].value) for row in mean.regions[0].threads] == [(1, 10), (2, 20)]
    assert mean.notes == ()


@pytest.mark.parametrize("combine", COMBINATIONS)
def test_beside_an_older_result_the_causes_are_unknown(combine):
    new = result(
        explained(WallSplit(io=5), blocked_in=[Blocked("io", "read", (), 5)]), tree=(node("a", [5]),)
    )
    merged = combine([new, result(region([1], "a"), tree=(Node(("a",), 1, 5, {}),))])
    assert (merged.regions[0].total.wall_split, merged.regions[0].total.blocked_in) == (None, ())
    assert merged.tree[0][Node._fields.index("work_ns") :] == tuple(Node._field_defaults.values())[2:]


def test_estimates_stay_marked():
    full = [Blocked("io", "read", (str(n),), 4) for n in range(PLACES_KEPT)]
    rare = Blocked("sleep", "nanosleep", (), 99)
    parts = (
        explained(WallSplit(io=40), blocked_in=full, estimated_parts=("io",)),
        explained(WallSplit(sleep=99), blocked_in=[rare]),
    )
    total = merge_ranks([result(each) for each in parts]).regions[0].total
    assert total.estimated_parts == ("io",)
    assert total.blocked_in[:2] == (rare._replace(status=Status.APPROXIMATE), full[0])


def test_locks_match_across_runs_by_name_or_by_who_waits():
    def run(offset, *more):
        return result(
            region([1]),
            locks=(
                Lock(
                    "table",
                    offset,
                    1,
                    90 + offset,
                    holders=(LockPath(("compact",), 2 * offset),),
                    regions={"a": 8},
                ),
                Lock(None, offset + 1, 1, 30, (LockPath(("push",), 30),)),
                *more,
            ),
        )

    other = Lock(None, 5, 1, 40, (LockPath(("log",), 40),), status=Status.APPROXIMATE)
    assert average_runs([run(10), run(20, other)]).locks == (
        Lock("table", 10, 1, 105, holders=(LockPath(("compact",), 30),), regions={"a": 8}),
        Lock(None, 11, 1, 30, (LockPath(("push",), 30),)),
        Lock(None, 5, 1, 20, (LockPath(("log",), 20),), status=Status.APPROXIMATE),
    )


def test_each_rank_keeps_its_own_locks():
    ranks = [result(region([1]), rank=n, locks=(Lock("table", 16, 1, 10 + n),)) for n in range(2)]
    assert [(lock.rank, lock.wait_ns) for lock in merge_ranks(ranks).locks] == [(1, 11), (0, 10)]


def test_an_interval_has_no_causes():
    earlier, later = random_results(1, average_runs)[:2]
    for interval in (subtract(later, earlier), subtract(later, None)):
        assert interval.locks == () and not any(row.wall_split for row in rows_of(interval))
        assert not any(each.total.blocked_in for each in interval.regions)
        assert not any(each.busiest or each.per_thread or each.active_ns for each in interval.tree)


@pytest.mark.parametrize(("work", "is_known"), [([5], True), ([5, 1], False)])
def test_nodes_that_throttling_joins(work, is_known):
    tree = node("a", [20]), node("ab", [3]), node("at", [9]), node("atb", work, estimated_parts=("io",))
    regions = region([1], "a"), region([1], "t", throttled=True), region([1], "b")
    (outer, joined) = throttled_alike([result(*regions, tree=tree)])[0].tree
    assert outer._replace(counts={}) == tree[0]._replace(counts={})
    assert joined.work_ns == joined.wall_ns == joined.wall_split.cpu == 3 + sum(work)
    assert joined.estimated_parts == ("io",)
    assert (joined.active_ns, joined.busiest) == (
        (8, Busiest(100, 100, "worker", 8)) if is_known else (None, None)
    )


def test_json_has_the_causes_of_measured_rows_only():
    document = json.loads(
        render_json(result(explained(WallSplit(cpu=5), None), tree=(Node(("a",), 1, 5, {}),)))
    )
    (only,) = document["regions"]
    assert document["locks"] == only["total"]["blocked_in"] == []
    assert ["wall_split" in row for row in only["threads"]] == [True, False]
    assert "estimated_parts" not in only["total"]
    assert {"work_ns", "wait_ns", "active_ns", "metrics"} < document["tree"][0].keys()
    assert not {"wall_split", "busiest", "per_thread"} & document["tree"][0].keys()
    assert "blocked_in" not in json.loads(render_json(result(region([1]))))["regions"][0]["total"]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ('"io": 77', '"io": 78', r"threads\[0\] has a wall_split that does not add up"),
        ('"cpu": 0, "runnable": 0', '"cpu": 1, "runnable": -1', "has a negative part"),
        ('"io": 77', '"io": "77"', r"wall_split.io should be a whole number"),
        ('["io"]', '["disk"]', "estimated_parts that are not parts"),
        ('"reason": "io"', '"reason": "disk"', r"blocked_in\[0\] has a reason that is none of cpu, "),
        ('"wait_ns": 55', '"wait_ns": -55', r"locks\[0\] has a negative time"),
        ('"address": 16', '"address": null', r"locks\[0\].address should be a whole number"),
    ],
)
def test_a_bad_value_is_refused(reopen, good, bad, message):
    only = explained(WallSplit(io=77), blocked_in=[Blocked("io", "read", (), 7)], estimated_parts=("io",))
    with pytest.raises(UsageError, match=message):
        reopen(render_json(result(only, locks=(Lock(None, 16, 1, 55),))).replace(good, bad))
