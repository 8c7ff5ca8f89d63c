"""A throttled region keeps its calls, and nothing is drawn from its partial figures as if they were whole."""

import csv
import io

import pytest

from hwmon.analysis.baseline import compare
from hwmon.analysis.findings.choice import choose_findings
from hwmon.analysis.merging.intervals import subtract
from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.merging.runs import average_runs
from hwmon.analysis.metrics import add_metrics
from hwmon.plan import EventRequest
from hwmon.report import csv_format
from hwmon.report.html import document
from hwmon.report.saved import load_labelled
from hwmon.report.style import Style
from hwmon.result import Count, Node, Status
from tests.report.samples import MS, parallel, region, render_json, result, thread
from tests.report.test_table import rows, table

CLOCK = "task-clock"


def timed(name, value, own, calls=1):
    counts = {CLOCK: Count(value, self=own, self_status=Status.COUNTED)}
    made = region([thread(1, counts, calls)._replace(wall_ns=value)], name, calls_status=Status.COUNTED)
    return made._replace(total=made.total._replace(counts=counts, invocations=calls))


def throttled(name, calls, value=900):
    made = region(
        [thread(1, {CLOCK: Count(value, Status.PARTIAL)}, calls)], name, calls_status=Status.COUNTED
    )
    return made._replace(total=made.total._replace(invocations=calls), throttled=True, mostly_overhead=True)


def node(of, *path):
    return Node((*path, of.name), of.total.calls, of.total.wall_ns, of.total.counts)


def run(*cut_short, **fields):
    outer, leaf = timed("outer", 100, 90), timed("leaf", 10, 10)
    made = result(outer, leaf, *cut_short, tree=(node(outer), node(leaf, "outer")), **fields)
    return add_metrics(made, EventRequest())


def run_without_throttling(**fields):
    outer, small, leaf = timed("outer", 100, 60), timed("small", 40, 30, 5000), timed("leaf", 10, 10)
    tree = node(outer), node(small, "outer"), node(leaf, "outer", "small")
    return add_metrics(result(outer, leaf, small, tree=tree, **fields), EventRequest())


def test_no_mean_divides_a_part_by_all_the_calls():
    alone = add_metrics(result(throttled("small", 5000)), EventRequest(metrics=("each=task-clock/calls",)))
    assert [row.metrics for row in (alone.regions[0].total, *alone.regions[0].threads)] == [{}, {}]
    text = table(alone)
    assert "mean" not in text and "throttled" in text and "wall time ≥" in text
    assert ["total", "5,000", "≥900"] in rows(text)


def test_dozens_of_them_follow_the_tree_briefly_with_their_calls():
    text = table(run(*(throttled(f"f{n}", 1000 * n) for n in range(1, 41))), width=120)
    lines = rows(text)
    at = lines.index(["f40", "40,000"])
    assert text.index("└ leaf") < text.index("Throttled")
    assert lines[at + 1] == ["f39", "39,000"] and lines[at + 5] == ["35 others", "630,000"]
    assert "≥" not in text and "!" not in text and "f1 " not in text


def test_no_finding_is_drawn_from_one():
    assert choose_findings(result(parallel([2, 10], off=900, throttled=True))).first == ()


@pytest.mark.parametrize(("combine", "runs"), [(average_runs, 1), (merge_ranks, 2)])
def test_one_that_was_throttled_in_some_results_leaves_the_tree_of_all(combine, runs):
    both = combine([run_without_throttling(rank=0), run(throttled("small", 5000), rank=1)])
    outer, _, small = both.regions
    assert small.throttled and small.total.calls == 5000 * runs and small.calls_status == "counted"
    assert (small.total.counts[CLOCK].status, small.total.counts[CLOCK].self) == ("partial", None)
    selves = {each.path: each.counts[CLOCK].self for each in both.tree}
    assert selves == {("outer",): 90 * runs, ("outer", "leaf"): 10 * runs}
    assert outer.total.counts[CLOCK].self == 90 * runs
    assert {each.counts[CLOCK].self for each in outer.threads} == {90}


def test_the_interval_in_which_it_was_throttled_has_no_negative_self():
    interval = subtract(run(throttled("small", 9000)), run_without_throttling())
    assert interval.regions[2].throttled and interval.regions[2].total.calls == 4000
    assert [each.counts[CLOCK].self for each in interval.tree] == [0, 0]


def test_it_survives_saving_and_is_in_csv_and_the_page(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(render_json(run(throttled("small", 5000))))
    (loaded,) = load_labelled([path])
    records = csv.DictReader(io.StringIO(csv_format.render(loaded, Style(header=True))))
    assert [(each["throttled"], each["wall_status"]) for each in records][1:] == [
        ("false", "counted"),
        ("true", "partial"),
    ]
    section = (
        document.render(loaded, Style()).partition('<section id="throttled">')[2].partition("</section>")[0]
    )
    assert "small" in section and "5,000" in section


@pytest.mark.parametrize("limit", [CLOCK, f"{CLOCK}/call", "wall", "wall/call"])
@pytest.mark.parametrize("baseline", [run(throttled("small", 5000, 100)), run_without_throttling()])
def test_a_gate_judges_its_calls_and_nothing_else(baseline, limit):
    now = run(throttled("small", 6000))
    comparison = compare(now, baseline, [(limit, 5), ("calls", 5)])
    checks = {check.event: check for check in comparison.checks if check.region == "small"}
    assert checks["calls"].outcome == "failed"
    assert checks[limit].outcome == "unknown" and "--slowdown-limit none" in checks[limit].message
    assert {check.outcome for check in comparison.checks if check.region != "small"} == {"passed"}
    assert [
        line[1]
        for line in rows(table(now, comparison, width=120, verbose=True))
        if line[0] == "small" and len(line) > 2
    ] == ["calls"]


def test_a_region_without_a_number_of_calls_is_ranked_by_its_counts():
    inlined = timed("inlined", 40 * MS, 40 * MS)
    inlined = inlined._replace(
        threads=(inlined.threads[0]._replace(calls=None),),
        total=inlined.total._replace(calls=None, invocations=None),
        calls_status=Status.NOT_COUNTED,
    )
    others = (timed(f"f{n}", n, n) for n in range(1, 6))
    both = average_runs([add_metrics(result(inlined, *others), EventRequest())] * 2)
    assert ["inlined", "~40.0 ms"] in [line[:2] for line in rows(table(both, width=120))]
    assert "inlined" in document.render(both, Style())
    outer = timed("outer", 50 * MS, 10 * MS)
    tree = node(outer), node(inlined, "outer")._replace(calls=0, calls_status=Status.NOT_COUNTED)
    lines = rows(table(result(outer, inlined, tree=tree), width=120))
    assert ["└ inlined", "~40.0 ms"] in [line[:2] for line in lines]
