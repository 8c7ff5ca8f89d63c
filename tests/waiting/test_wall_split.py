"""A region's wall time is split by its causes, as the program's own timers have them."""

import json
import os
import signal
import time
from collections import Counter

import pytest

from hwmon.kernel import procfs
from hwmon.session.sampling.taking.reasons import FUTEX, reason_for
from tests.support import PATCH_ENGINE, each_way_of_counting, wait_until

MS = 1_000_000
STEPS = {"sleep": "rest", "poll": "listen_in", "io": "ask", "condition": "await_turn", "lock": "look_up"}
with_a_tree = pytest.mark.parametrize("engine", ["software", PATCH_ENGINE])


@pytest.fixture
def causes(build):
    return build("waiting/causes.c", "-O2", "-g")


@pytest.fixture
def kinds(build):
    return build("waiting/kinds.c", "-O2", "-g", "-fno-optimize-sibling-calls")


def assert_adds_up(report):
    rows = list(report["tree"])
    for region in report["regions"]:
        rows += [region["total"], *region["threads"], *region["total"].get("slowest_calls", ())]
    for row in rows:
        parts = row.get("wall_split")
        assert (
            (sum(parts.values()) == row["wall_ns"] and min(parts.values()) >= 0)
            if row["wall_ns"]
            else not parts
        )


def assert_as_timed(parts, timed):
    """The program's timers also hold any wait for a CPU or for hwmon."""
    for cause, ns in timed.items():
        assert 0.9 * ns - parts["runnable"] - parts["hwmon"] <= parts[cause] <= 1.02 * ns, (
            cause,
            parts,
            timed,
        )


def test_each_cause_has_its_time_and_its_place(measure, causes, engine, ordinary_user):
    run = measure("--engine", engine, "-f", "serve", causes, 4, 40_000, **ordinary_user)
    total, (caller, keeper) = run.region["total"], run.region["threads"]
    assert_adds_up(run.report)
    assert_as_timed(total["wall_split"], json.loads(run.stdout))
    assert total["wall_split"] == caller["wall_split"] and not keeper.get("wall_split")
    assert total["wall_split"]["cpu"] == total["work_ns"] >= 32 * MS
    assert (total["wall_split"]["hwmon"] > 0) or engine in ("ring", "patch")
    assert {place["reason"]: place["path"][-3:-1] for place in total["blocked_in"][:5]} == {
        cause: ["serve", step] for cause, step in STEPS.items()
    }
    assert total["blocked_in"][0]["call"] == "futex" and total["blocked_in"][0]["status"] == "counted"
    for cause in STEPS:
        in_calls = sum(call["wall_split"][cause] for call in total["slowest_calls"])
        assert in_calls == pytest.approx(total["wall_split"][cause], rel=0.02)
    lock = run.report["locks"][0]
    assert (lock["name"], lock["pid"]) == ("index_lock", run.report["pid"])
    assert lock["wait_ns"] == pytest.approx(total["wall_split"]["lock"], rel=0.02)
    assert "look_up" in lock["waiters"][0]["path"] and "rebuild" in lock["holders"][0]["path"]


def test_attached(attach, start, causes):
    target = start(causes, 3, 40_000, "attach")
    hwmon = attach(target, "-f", "serve")
    target.tell()
    timed, run = json.loads(target.finish().stdout), hwmon.finish()
    assert_as_timed(run.region["total"]["wall_split"], timed)
    assert run.report["locks"][0]["name"] == "index_lock"


@with_a_tree
def test_each_node_has_its_own_waits(measure, causes, engine):
    names = [word for name in ("serve", *STEPS.values()) for word in ("-f", name)]
    run = measure("--engine", engine, *names, causes, 3, 40_000)
    assert_adds_up(run.report)
    nodes, timed = {node["path"][-1]: node for node in run.report["tree"]}, json.loads(run.stdout)
    for cause, step in STEPS.items():
        parts = nodes[step]["wall_split"]
        assert_as_timed(parts | {"hwmon": nodes["serve"]["wall_split"]["hwmon"]}, {cause: timed[cause]})
        assert sum(parts[other] for other in STEPS if other != cause) < MS
        assert nodes[step]["active_ns"] == nodes[step]["wall_ns"]
    assert set(run.report["locks"][0]["regions"]) == {"serve", "look_up"}


def test_process_scope_has_the_other_threads_waits_too(measure, causes):
    run = measure("--trigger-scope", "process", "-f", "serve", causes, 3, 40_000)
    assert_adds_up(run.report)
    caller, keeper = run.region["threads"]
    assert_as_timed(caller["wall_split"], json.loads(run.stdout))
    assert keeper["wall_split"]["sleep"] > 0.9 * 3 * 9 * 40 * MS - keeper["wall_split"]["runnable"]
    assert run.region["total"]["slowest_calls"][0]["wall_split"]["poll"] > 70 * MS


@each_way_of_counting
def test_a_thread_without_a_cpu_is_runnable(measure, kinds, engine):
    total = measure("--engine", engine, "-f", "serve", kinds, "crowded").region["total"]
    parts = total["wall_split"]
    assert parts["runnable"] > 0.5 * parts["cpu"] and not total.get("blocked_in")
    assert parts["cpu"] + parts["runnable"] + parts["hwmon"] > 0.98 * total["wall_ns"]


@each_way_of_counting
def test_sleeps_between_the_calls_are_not_in_them(measure, kinds, engine):
    total = measure("--engine", engine, "-f", "serve", kinds, "outside").region["total"]
    assert total["wall_split"]["poll"] == 0 and not total.get("blocked_in")


def test_brief_sleeps_are_a_marked_estimate(measure, kinds):
    """As many of the same length lie between the calls, in another system call."""
    total = measure("-f", "serve", kinds, "brief").region["total"]
    parts = total["wall_split"]
    assert parts["sleep"] > 0.7 * 2500 * 0.2 * MS and parts["poll"] == 0
    assert "sleep" in total["estimated_parts"]
    assert [(place["call"], place["status"]) for place in total["blocked_in"]] == [
        ("clock_nanosleep", "approximate")
    ]


@with_a_tree
def test_one_slow_call_among_thousands_keeps_its_cause_and_its_inner_regions(measure, kinds, engine):
    run = measure(
        "--engine", engine, *("-f", "serve", "-f", "store", "-f", "parse", "-f", "flush"), kinds, "tail"
    )
    assert_adds_up(run.report)
    slow, *others = sorted(
        run.report["regions"][0]["total"]["slowest_calls"], key=lambda c: -c["wall_split"]["poll"]
    )
    assert 295 * MS < slow["wall_split"]["poll"] < slow["wall_ns"]
    assert slow["blocked_in"][0]["path"][-4:-1] == ["serve", "store", "flush"]
    inside = {inner["name"]: inner for inner in slow["inside"]}
    assert {name: inner["calls"] for name, inner in inside.items()} == {"store": 7, "flush": 1, "parse": 7}
    assert inside["flush"]["wall_ns"] == run.report["regions"][3]["total"]["wall_ns"]
    assert inside["flush"]["wall_ns"] < inside["store"]["wall_ns"] < slow["wall_ns"]
    for call in others:
        assert {inner["name"]: inner["calls"] for inner in call["inside"]} == {"store": 2, "parse": 2}
        assert call["wall_split"]["poll"] == 0


@each_way_of_counting
def test_a_forked_child_and_its_parent(measure, kinds, engine):
    parent, child = measure("--engine", engine, "-f", "serve", kinds, "fork").region["threads"]
    assert parent["wall_split"]["condition"] > 90 * MS and child["wall_split"]["poll"] > 90 * MS


def test_a_file_lock_has_no_address(measure, kinds):
    run = measure("-f", "serve", kinds, "flock")
    assert run.region["total"]["blocked_in"][0]["call"] == "flock" and not run.report["locks"]
    assert run.region["total"]["wall_split"]["lock"] > 0.5 * run.region["total"]["wall_ns"]


@each_way_of_counting
def test_a_sleep_that_outlasts_the_run(launch, kinds, engine):
    hwmon = launch("--engine", engine, "-f", "serve", kinds, "for-ever")
    pid = int(hwmon.expect("ready").split()[1])
    began = time.monotonic()
    wait_until(lambda: time.monotonic() > began + 0.3, "it has slept for a while")
    os.kill(pid, signal.SIGTERM)
    total = hwmon.finish().region["total"]
    assert total["wall_split"]["poll"] > 250 * MS and total["blocked_in"][0]["path"][-2] == "flush"


def test_time_while_counting_is_off_has_no_cause(attach, start, causes, scratch):
    """It is switched off during the poll, and on again during the wait for a condition."""
    os.mkfifo(control := scratch / "control")
    os.mkfifo(replies := scratch / "replies")
    target = start(causes, 1, 250_000, "attach")
    hwmon = attach(target, "--control", f"fifo:{control},{replies}", "-f", "serve")

    def reason():
        number, *arguments = procfs.system_call(target.pid) or [None]
        return number is not None and reason_for(number, arguments)

    with open(control, "wb", buffering=0) as commands, open(replies, "rb", buffering=0) as answers:
        target.tell()
        for command, awaited in ((b"disable", "poll"), (b"enable", FUTEX)):
            wait_until(lambda awaited=awaited: reason() == awaited, f"it waits in {awaited}")
            commands.write(command)
            answers.read(5)
    timed, run = json.loads(target.finish().stdout), hwmon.finish()
    assert_adds_up(run.report)
    parts = run.region["total"]["wall_split"]
    assert_as_timed(parts, {cause: timed[cause] for cause in ("sleep", "lock")})
    assert (
        parts["io"] == 0 and parts["poll"] < timed["poll"] / 2 and parts["condition"] > timed["condition"] / 2
    )


def test_the_trace_has_the_same_split(measure, causes, scratch):
    run = measure("--trace", scratch / "trace.json", "-f", "serve", causes, 3, 20_000)
    events, traced = json.loads((scratch / "trace.json").read_text())["traceEvents"], Counter()
    for event in (event for event in events if event.get("cat") == "off-cpu"):
        assert event["tid"] == run.report["pid"]
        traced[event["args"]["reason"]] += event["dur"] * 1000
    for cause in STEPS:
        assert traced[cause] == pytest.approx(run.region["total"]["wall_split"][cause], rel=0.06)
    assert any(e["name"] == "lock: futex" and "serve;look_up" in e["args"]["path"] for e in events)


def test_threads_without_a_record_of_switches_say_so(measure, causes):
    change = "from hwmon.session.traced import task_records; task_records._MOST_RINGS = 0"
    run = measure("--engine", "software", "-f", "serve", causes, 1, 10_000, change=change)
    parts = run.region["total"]["wall_split"]
    assert parts["other"] == run.region["total"]["wall_ns"] - parts["cpu"] > 100 * MS
    assert "ulimit -l" in run.note("causes-unknown")


@pytest.mark.hardware("patching")
@pytest.mark.parametrize("policy", ["active", "passive"])
def test_each_node_of_a_team_has_its_own_work_and_waiting(measure, build, policy):
    names = [word for name in ("even", "uneven", "sweep", "queue") for word in ("-f", name)]
    program = build("waiting/two_paths.c", "-O2", "-g", "-fopenmp")
    run = measure(*names, program, env={**os.environ, "OMP_WAIT_POLICY": policy})
    assert_adds_up(run.report)
    nodes = {tuple(node["path"]): node for node in run.report["tree"]}
    even, uneven, queue = nodes["even", "sweep"], nodes["uneven", "sweep"], nodes["queue",]
    assert (even["work_ns"], uneven["work_ns"]) == pytest.approx((60 * MS, 80 * MS), rel=0.1)
    assert [node["metrics"]["work-imbalance"] for node in (even, uneven)] == pytest.approx([1, 1.5], abs=0.1)
    assert uneven["busiest"]["tid"] != run.report["pid"]
    assert 60 * MS <= uneven["active_ns"] < uneven["wall_ns"]
    sweep = next(region["total"] for region in run.report["regions"] if region["name"] == "sweep")
    assert even["wait_ns"] + uneven["wait_ns"] == sweep["wait_ns"]
    assert uneven["wall_split"]["cpu"] == uneven["work_ns"] and uneven["wall_split"]["lock"] == 0
    assert uneven["wall_split"]["condition"] + uneven["wall_split"]["runnable"] > 30 * MS
    assert queue["wall_split"]["lock"] + queue["wall_split"]["runnable"] > 30 * MS
