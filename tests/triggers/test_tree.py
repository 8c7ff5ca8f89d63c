"""The call tree and self counts of real programs, whose page faults are known."""

import json

import pytest

import hwmon
from tests.support import each_way_of_counting, run_hwmon, wait_until

TWO = ("-e", "page-faults", "-f", "outer", "-f", "inner")
TWO_TREE = {"inner": (2, 202, 202), "outer": (6, 1278, 66), "outer inner": (12, 1212, 1212)}


@pytest.fixture
def nested(build):
    return build("triggers/nested.c")


def tree(report, status="counted"):
    """Calls, page faults and self for each path."""
    found = {}
    for node in report["tree"]:
        count = node["counts"]["page-faults"]
        assert count["status"] == count["self_status"] == node["calls_status"] == status
        found[" ".join(node["path"])] = node["calls"], count["value"], count["self"]
    return found


def added_up(intervals):
    """As `tree`, and how many of the intervals have an approximate self."""
    sums, marked = {}, 0
    for interval in intervals:
        statuses = set()
        for node in interval["tree"]:
            path, count = " ".join(node["path"]), node["counts"]["page-faults"]
            assert count["status"] == node["calls_status"] == "counted"
            statuses.add(count["self_status"])
            figures = node["calls"], count["value"], count["self"]
            sums[path] = tuple(map(sum, zip(sums.get(path, (0, 0, 0)), figures, strict=True)))
        assert statuses <= {"counted", "approximate"}
        marked += "approximate" in statuses
    return sums, marked


def assert_they_add_up(intervals, whole):
    """A thread that is off its CPU inside a probe as an interval ends makes a self approximate."""
    sums, marked = added_up(intervals)
    assert marked <= 1
    exact = slice(2 if marked else 3)
    assert {path: sums[path][exact] for path in sums} == {p: each[exact] for p, each in tree(whole).items()}
    assert marked or sum(selves(each)["outer"] or 0 for each in intervals) == selves(whole)["outer"]


def selves(report):
    return {r["name"]: r["total"]["counts"]["page-faults"].get("self") for r in report["regions"]}


@each_way_of_counting
def test_two_regions_in_two_threads(measure, nested, engine):
    run = measure(*TWO, "--engine", engine, nested)
    assert tree(run.report) == TWO_TREE
    assert selves(run.report) == {"outer": 66, "inner": 1414}
    outer = run.report["regions"][0]
    assert [thread["counts"]["page-faults"]["self"] for thread in outer["threads"]] == [33, 33]
    walls = {" ".join(node["path"]): node["wall_ns"] for node in run.report["tree"]}
    assert 0 < walls["outer inner"] < walls["outer"] == outer["total"]["wall_ns"]


def test_three_levels(measure, nested):
    run = measure(*TWO, "-f", "leaf", nested)
    assert tree(run.report) == {
        "inner": (2, 202, 200),
        "inner leaf": (2, 2, 2),
        "outer": (6, 1278, 60),
        "outer inner": (12, 1212, 1200),
        "outer inner leaf": (12, 12, 12),
        "outer leaf": (6, 6, 6),
    }
    assert selves(run.report) == {"outer": 60, "inner": 1400, "leaf": 20}


@each_way_of_counting
def test_recursion_through_another_region_makes_no_third_node(measure, nested, engine):
    run = measure("-e", "page-faults", "-f", "ping", "-f", "pong", "--engine", engine, nested, "cycle")
    assert tree(run.report) == {"ping": (1, 26, 3), "ping pong": (1, 23, 23)}


def test_a_longjmp_ends_both_nodes(measure, nested, engine):
    run = measure(*TWO, "--engine", engine, nested, "jump")
    assert tree(run.report) == {"inner": (1, 101, 101), "outer": (1, 111, 10), "outer inner": (1, 101, 101)}


@each_way_of_counting
def test_the_children_of_a_skipped_call_move_up(measure, nested, engine):
    run = measure(*TWO, "--skip-calls", 1, "--engine", engine, nested)
    assert tree(run.report) == {"inner": (4, 404, 404), "outer": (4, 852, 44), "outer inner": (8, 808, 808)}


@pytest.mark.parametrize("options", [TWO[:4], (*TWO, "--trigger-scope", "process")], ids=["one", "process"])
def test_no_tree_where_it_means_nothing(measure, nested, options):
    run = measure(*options, nested)
    assert run.report["tree"] == [] and set(selves(run.report).values()) == {None}


@each_way_of_counting
def test_intervals_hold_open_calls_and_add_up(scratch, launch, nested, engine):
    running = launch(*TWO, "--engine", engine, "--print-interval", 10, nested, "wait")
    running.expect("ready")
    (path,) = wait_until(lambda: list(scratch.glob("background*.json")), "there is a report")

    def results():
        return [json.loads(line) for line in path.read_text().splitlines(True) if line.endswith("\n")]

    def has_the_open_calls():
        return added_up(results())[0].get("outer inner", (0, 0))[1] >= 101

    wait_until(has_the_open_calls, "an interval has the open calls")
    so_far, marked = added_up(results())
    assert so_far["outer"][0] == so_far["outer inner"][0] == 1
    assert marked or so_far["outer"][2] == 10
    running.tell()
    assert running.process.wait() == 0
    *intervals, whole = results()
    assert selves(whole)["outer"] == 11
    assert_they_add_up(intervals, whole)


@each_way_of_counting
def test_a_call_that_ends_with_an_interval_is_in_one_of_them(scratch, build, engine):
    program, path = build("triggers/busy_nested.c"), scratch / "intervals.json"
    run_hwmon(*TWO, "--engine", engine, "--print-interval", 10, "-o", path, program)
    *intervals, whole = map(json.loads, path.read_text().splitlines())
    assert tree(whole) == {"outer": (500, 500_500, 500), "outer inner": (1000, 500_000, 500_000)}
    assert_they_add_up(intervals, whole)


def test_repeats_and_saved_results(measure, scratch, nested):
    run = measure(*TWO, "-r", 2, nested)
    assert tree(run.report) == TWO_TREE and selves(run.report)["outer"] == 66
    measure(*TWO, nested)
    merged = json.loads(run_hwmon("--format", "json", "--report", *sorted(scratch.glob("*.json"))).stdout)
    assert tree(merged) == {path: tuple(2 * n for n in node) for path, node in TWO_TREE.items()}
    assert selves(merged)["outer"] == 132


def test_from_python(nested):
    result = hwmon.run([str(nested)], events="page-faults", functions=["outer", "inner"])
    found = {" ".join(node.path): node.counts["page-faults"].self for node in result.tree}
    assert found == {path: own for path, (_, _, own) in TWO_TREE.items()}
    assert isinstance(result.tree[0], hwmon.Node)
