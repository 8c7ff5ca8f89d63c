"""The main job: each thread's exact count inside a function, on every engine."""

import subprocess

import pytest

from tests.support import as_stress, each_way_of_counting, need_program, total, values

SHARES = [100, 200, 300, 400]

ONCE_IN_EACH = "--trigger-code-start", "work", "--trigger-code-stop", "work", "--trigger-code-follow"


def assert_exact_shares(run, engine=None):
    assert run.status == 0, run.stderr
    region = run.region
    by_name = {thread["comm"]: thread for thread in region["threads"]}
    assert [by_name[f"worker-{n}"]["counts"]["page-faults"]["value"] for n in (1, 2, 3, 4)] == SHARES
    assert total(region) == (4, 1000, "counted"), run.report["notes"]
    assert (by_name["workers"]["calls"], by_name["workers"]["counts"]["page-faults"]["status"]) == (
        0,
        "not-counted",
    )
    assert engine in (None, region["engine"])


@pytest.fixture(params=["as-is", "ordinary-user"])
def user(request):
    return request.getfixturevalue("ordinary_user") if request.param == "ordinary-user" else {}


@pytest.mark.parametrize("tasks", ["threads", "forks"])
def test_launched(measure, build, engine, user, tasks):
    run = measure("-f", "work", "-e", "page-faults", "--engine", engine, build("workers.c"), tasks, **user)
    assert_exact_shares(run, engine)
    assert run.stdout == "done\n"


@pytest.mark.parametrize("tasks", ["threads", "forks"])
def test_attached(start, attach, build, engine, user, tasks):
    target = start(build("workers.c"), tasks, "wait", **user)
    hwmon = attach(target, "-f", "work", "-e", "page-faults", "--engine", engine, **user)
    target.tell()
    run = hwmon.finish()
    assert_exact_shares(run, engine)
    assert run.report["exit"] == {"code": 0, "signal": None}
    assert target.finish()[:2] == (0, "done\n")


@pytest.mark.parametrize("linking", ["-no-pie", "-static", "-static-pie"])
@each_way_of_counting
def test_ways_of_linking(measure, build, engine, linking):
    assert_exact_shares(measure("-f", "work", "--engine", engine, build("workers.c", linking)))


def test_auto_picks_the_ring_for_a_trigger_that_fires_once(measure, build):
    assert_exact_shares(measure(*ONCE_IN_EACH, build("workers.c")), "ring")


def test_address_as_nm_prints_it(measure, build):
    program = build("workers.c")
    symbols = subprocess.check_output([need_program("nm"), program], text=True).split()
    address = symbols[symbols.index("work") - 2]
    options = "--trigger-code-start-address", address, "--trigger-code-stop-address", f"0x{address}"
    assert_exact_shares(measure(*options, "--trigger-code-follow", program))


@pytest.mark.parametrize("wrapper", [["env", "A=1"], ["sh", "-c", '"$0"; true']])
def test_function_that_comes_with_an_exec(measure, build, engine, wrapper):
    run = measure("-f", "work", "--engine", engine, *wrapper, build("workers.c"))
    assert (run.status, sorted(values(run.region))) == (0, SHARES)
    assert run.stderr == ""


def test_nested_regions(measure, build, engine):
    run = measure("-f", "outer", "-f", "work", "--engine", engine, build("triggers/calls.c"))
    outer, work = run.report["regions"]
    assert (outer["name"], values(outer), total(outer)[0]) == ("outer", [95, 95], 10)
    assert (work["name"], values(work), total(work)[0]) == ("work", [60, 60], 10)


@each_way_of_counting
def test_active_time_is_the_union_of_the_threads_visits(measure, build, engine):
    in_turn = measure("-f", "work", "--engine", engine, build("triggers/calls.c")).region
    assert in_turn["active_ns"] == in_turn["total"]["wall_ns"] > 0
    at_once = measure("-f", "run", "--engine", engine, build("session/crowd.c"), "live", 8).region
    assert max(t["wall_ns"] for t in at_once["threads"]) <= at_once["active_ns"] < at_once["total"]["wall_ns"]


@each_way_of_counting
def test_per_call_figures_show_the_cold_call(measure, build, engine):
    region = measure("-f", "work", "--engine", engine, build("triggers/calls.c")).region
    for row in (*region["threads"], region["total"]):
        assert row["counts"]["page-faults"]["per_call"] == {"min": 1, "median": 3, "p99": 50, "max": 50}


@pytest.mark.parametrize(
    ("options", "calls", "pages"),
    [
        (["--skip-calls", 1], 4, 10),
        (["--max-calls", 2], 2, 51),
        (["--skip-calls", 2, "--max-calls", 2], 2, 5),
    ],
)
def test_limits_apply_to_each_thread(measure, build, engine, options, calls, pages):
    region = measure("-f", "work", "--engine", engine, *options, build("triggers/calls.c")).region
    assert [thread["calls"] for thread in region["threads"]] == [calls, calls]
    assert values(region) == [pages, pages]


def test_max_calls_ends_an_attach(start, attach, build, engine):
    target = start(build("triggers/hot.c"), 2, 0)
    run = attach(target, "-f", "mix", "--max-calls", 100, "--engine", engine).finish()
    assert (run.status, total(run.region)[0], run.report["exit"]) == (0, 200, None)
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


@pytest.mark.parametrize("ending", [("--max-calls", 100), ("true",)], ids=["calls", "command"])
def test_waiting_for_calls_takes_no_snapshot(start, launch, build, ending):
    """A snapshot is repeated until no probe has run during it, which takes a CPU from a busy target."""
    change = "from hwmon.triggers.patch.thread import PatchedThread; PatchedThread.drain_for_snapshot = None"
    target = start(build("triggers/hot.c"), 2, 0)
    run = launch("-p", target.pid, "-f", "mix", *ending, change=change).finish()
    assert (run.status, run.region["engine"]) == (0, "patch")


@pytest.mark.parametrize("size", ["small", *as_stress("large")])
def test_hot_function_loses_no_call(measure, build, engine, size):
    """The large one goes round the largest ring."""
    calls = (50_000 if engine == "ring" else 2_000) // (1 if size == "large" else 5)
    run = measure("-f", "mix", "--engine", engine, build("triggers/hot.c"), 3, calls)
    assert [thread["calls"] for thread in run.region["threads"]] == [0, calls, calls, calls]
    assert (run.stdout, total(run.region, "task-clock")[2]) == ("right\n", "approximate")
    assert run.region["calls_status"] == total(run.region, "page-faults")[2] == "counted"
    assert run.region["overhead"]["task-clock"] > 0
    assert run.region["overhead"]["page-faults"] == 0
    assert "task-clock in mix" in run.note("trigger-overhead")


@pytest.mark.parametrize(("asked", "used"), [("auto", "patch"), ("software", "software")])
def test_fifty_functions(measure, build, asked, used):
    run = measure("-f", "step_*", "--engine", asked, build("triggers/many.c"))
    found = {region["name"]: (region["engine"], values(region)) for region in run.report["regions"]}
    expected = {f"step_{n}": n + 10 * (n in (10, 59)) for n in range(10, 60)}
    assert found == {name: (used, [pages] * 4) for name, pages in expected.items()}


@pytest.mark.parametrize("engine", ["ring", "ptrace"])
def test_more_sites_than_registers_is_refused_before_the_start(measure, build, engine):
    run = measure("-f", "step_*", "--engine", engine, build("triggers/many.c"))
    assert (run.status, run.report) == (125, None)
    assert "debug registers" in run.stderr and "--engine auto" in run.stderr


def test_traps_on_instructions_that_depend_on_their_address(measure, build):
    run = measure("-f", "first_*", "--engine", "software", build("triggers/first_instructions.c"))
    assert (run.status, run.stdout) == (0, "7" * 14)
    assert [total(region)[::2] for region in run.report["regions"]] == [(2, "counted")] * 7


@pytest.mark.parametrize("engine", ["ptrace", "software"])
def test_process_scope_counts_the_pool(measure, build, engine):
    run = measure(
        "-f", "dispatch", "--trigger-scope", "process", "--engine", engine, build("triggers/pool.c")
    )
    assert [thread["calls"] for thread in run.region["threads"]] == [1, 0]
    assert (values(run.region), total(run.region)) == ([5, 40], (1, 45, "counted"))


def test_the_ring_declines_process_scope(measure, build):
    run = measure(
        "-f", "dispatch", "--trigger-scope", "process", "--engine", "ring", build("triggers/pool.c")
    )
    assert (run.status, run.report) == (125, None)
    assert "process scope" in run.stderr


def test_verbose_tells_the_story(measure, build):
    story = measure("-v", *ONCE_IN_EACH, build("workers.c")).stderr
    assert "found work (function)" in story
    assert story.count("ring engine armed at") == 5
    assert story.count("(pthread)") == 4


def test_function_that_waits_for_other_threads_suggests_process_scope(measure, build):
    command = "-f", "main", build("session/shares.c")
    assert "--trigger-scope process" in measure(*command).note("waits-for-others")
    assert "waits-for-others" not in measure("--trigger-scope", "process", *command).codes


def test_active_time_and_its_metrics_outlast_many_calls(measure, build):
    run = measure("-f", "mix", "--metric", "rate=calls/seconds", build("triggers/hot.c"), 2, 40_000)
    region = run.region
    assert max(t["wall_ns"] for t in region["threads"]) <= region["active_ns"] <= region["total"]["wall_ns"]
    assert region["total"]["metrics"]["rate"] == pytest.approx(80_000 / region["active_ns"] * 1e9)
