"""The call tree as text, and in combined results."""

from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.merging.runs import average_runs
from hwmon.result import Count, Node, Status
from tests.report.samples import FAULTS, region, result
from tests.report.test_table import rows, table


def node(path, value, own, status=Status.COUNTED):
    return Node(tuple(path), 1, 1000, {FAULTS: Count(value, self=own, self_status=status)})


def with_tree(*nodes, **fields):
    return result(region([100], "a"), region([40], "b"), tree=nodes, **fields)


def tree_rows(outcome):
    return rows(table(outcome).partition("Call tree")[2].partition("\n\n")[0])[3:]


def test_children_follow_their_parent_costliest_first():
    nodes = (
        node("a", 100, 30, Status.APPROXIMATE),
        node("ab", 10, 10),
        node("ac", 60, 30),
        node("acb", 30, 30),
    )
    outcome = result(region([100], "a"), region([40], "b"), region([60], "c"), tree=nodes)
    assert [row[:5] for row in tree_rows(outcome)] == [
        ["a", "1", "1.00 µs", "100", "~30"],
        ["├ c", "1", "1.00 µs", "60", "30"],
        ["│ └ b", "1", "1.00 µs", "30", "30"],
        ["└ b", "1", "1.00 µs", "10", "10"],
    ]
    assert "~ approximate" in table(outcome)


def test_a_large_tree_says_what_it_leaves_out():
    children = [node(("a", f"f{n}"), n, n) for n in range(1, 101)]
    *shown, last = tree_rows(with_tree(node("a", 10_000, 4950), *children))
    assert len(shown) == 30 and shown[-1][0] == "└ f72"
    assert last == ["Left out: 71 smaller nodes, with 25.6% of page-faults. JSON has them all."]


def test_names_stay_text():
    text = table(with_tree(node("a", 2, 1), node(("a", "[red]\x1b[2J"), 1, 1)))
    assert "└ [red]\\x1b[2J" in text and "\x1b" not in text


def test_a_path_that_one_run_never_took_adds_nothing_to_the_mean():
    mean = average_runs([with_tree(node("a", 100, 60), node("ab", 40, 40)), with_tree(node("a", 50, 50))])
    counts = [each.counts[FAULTS] for each in mean.tree]
    assert [(c.value, c.self, c.status) for c in counts] == [(75, 55, "counted"), (20, 20, "counted")]


def test_a_rank_that_has_no_tree_makes_the_sum_partial():
    (merged,) = merge_ranks([with_tree(node("a", 100, 60), rank=0), with_tree(rank=1)]).tree
    assert merged.calls_status == merged.counts[FAULTS].status == "partial"
