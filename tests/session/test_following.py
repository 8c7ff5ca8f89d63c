"""Threads, forks and execs."""

import resource

import pytest

from tests.support import total, values


def rows(region):
    return {thread["comm"]: thread["counts"]["page-faults"]["value"] for thread in region["threads"]}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {"again": 600, "thread": 200, "forked": 300, "vforked": 400}),
        (["--follow-all"], {"again": 600, "thread": 200, "forked": 300, "vforked": 400}),
        (["--no-follow"], {"first": 100}),
        (["--follow-pthread"], {"first": 100, "thread": 200}),
        (["--follow-fork"], {"first": 100, "forked": 300}),
        (["--follow-exec"], {"again": 600}),
        (["--follow-vfork", "--follow-exec"], {"again": 600, "vforked": 400}),
        (["--follow-vfork", "--follow-exec=^vfork"], {"first": 100, "vforked": 400}),
        (["--follow-vfork", "--follow-exec=*fork*"], {"first": 100, "vforked": 400}),
        (["--follow-exec-exclude", "again"], {"first": 100}),
    ],
)
def test_only_what_is_named_is_followed(measure, build, options, expected):
    run = measure("-f", "work", *options, build("session/family.c"))
    assert run.status == 0
    assert sorted(values(run.region)) == sorted(expected.values())
    assert {"again", "thread", "forked", "vforked"} & expected.keys() <= rows(run.region).keys()


@pytest.mark.parametrize("options", [["--no-follow"], ["--follow-fork"], ["--follow-pthread"]])
def test_tasks_that_are_not_followed_pass_the_function_unharmed(measure, build, engine, options):
    run = measure("-f", "work", "--engine", engine, *options, build("session/family.c"))
    assert (run.status, values(run.region)[0]) == (0, 100)


def test_wrapper_whose_exec_is_not_followed_is_pointed_out(measure):
    assert "--follow-exec" in measure("--follow-pthread", "env", "true").note("exec-not-followed")


def test_exec_split_results(measure, build):
    region = measure("-f", "work", "--exec-split-results", build("session/family.c")).region
    first, *_, last = region["threads"]
    assert (first["tid"], sorted(values(region))) == (last["tid"], [100, 200, 300, 400, 500])


def test_rows_name_their_tasks(measure, build):
    report = measure(build("session/family.c")).report
    first, thread, forked, vforked = report["regions"][0]["threads"]
    assert [row["comm"] for row in (first, thread, forked, vforked)] == [
        "again",
        "thread",
        "forked",
        "vforked",
    ]
    assert first["pid"] == first["tid"] == thread["pid"] == forked["ppid"] == vforked["ppid"] == report["pid"]
    assert thread["tid"] != thread["pid"] and forked["tid"] == forked["pid"]
    assert 200 <= thread["counts"]["page-faults"]["value"] < 230


def test_totals_need_no_tracer_and_match_the_rows(measure, build):
    program = build("session/family.c")
    assert measure("--aggregate-results", "grep", "TracerPid", "/proc/self/status").stdout.split()[1] == "0"
    by_rows, at_once = total(measure(program).region), total(measure("--aggregate-results", program).region)
    assert at_once == (None, pytest.approx(by_rows[1], rel=0.02), "counted")


def test_second_thread_calls_exec(measure, build, engine):
    run = measure("-f", "work", "--engine", engine, build("session/lifecycle.c"), "thread-execs")
    assert (run.status, values(run.region), total(run.region)) == (5, [10, 20], (3, 30, "counted"))


def test_leader_exits_first(measure, build, engine):
    run = measure("-f", "work", "--engine", engine, build("session/lifecycle.c"), "leader-exits")
    assert (run.status, values(run.region)) == (6, [10, 10])


def test_daemon_is_let_go_and_marked(launch, build, engine):
    hwmon = launch("-f", "work", "--engine", engine, build("session/lifecycle.c"), "daemon")
    hwmon.expect("ready")
    assert hwmon.process.wait() == 0
    hwmon.tell()
    run = hwmon.finish()
    assert (run.stdout, total(run.region)) == ("survived\n", (2, 20, "partial"))
    assert "still-running" in run.codes


def with_descriptors(soft, hard=None):
    limits = soft, hard or resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)}


@pytest.mark.parametrize(("kind", "threads"), [("short", 600), ("live", 300)])
def test_crowds_pass_the_soft_descriptor_limit(measure, build, kind, threads):
    run = measure(
        "-f", "work", "-e", "page-faults", build("session/crowd.c"), kind, threads, **with_descriptors(256)
    )
    assert values(run.region) == [3] * threads


def test_ordinary_user_out_of_ring_memory_still_gets_every_row(measure, build, ordinary_user):
    run = measure("-f", "work", "-e", "page-faults", build("session/crowd.c"), "live", 150, **ordinary_user)
    assert (values(run.region), total(run.region)[2]) == ([3] * 150, "counted")


def test_hard_descriptor_limit_is_named(measure, build):
    run = measure(build("session/crowd.c"), "live", 200, **with_descriptors(128, 128))
    assert (run.status, len(run.region["threads"]), total(run.region)[2]) == (0, 201, "partial")
    assert "128" in run.note("thread-not-counted")
