"""Several PIDs, --children, and a command that supplies the load."""

import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import hwmon
from hwmon.options.parser import parse
from hwmon.session.attach import Ancestry
from tests.support import (
    HWMON,
    run_hwmon,
    status_field,
    total,
    wait_until,
    wait_until_it_has_run,
    wait_until_untraced,
)

WORK = "-e", "page-faults", "-f", "work"


def children_of(pid):
    return [int(n) for n in os.listdir("/proc") if n.isdecimal() and status_field(n, "PPid") == str(pid)]


def calls_by_process(region):
    calls = Counter()
    for thread in region["threads"]:
        calls[thread["pid"]] += thread["calls"]
    return calls


@pytest.fixture
def serve(start, build, scratch):
    """Starts prefork.c. `load` is a command that makes three requests, and `family` holds its four PIDs."""

    def serve(name="server", **options):
        fifos = [scratch / f"{name}.{end}" for end in ("in", "out")]
        for fifo in fifos:
            os.mkfifo(fifo)
            fifo.chmod(0o666)
        server = start(build("session/prefork.c"), *fifos, **options)
        server.load = ["sh", "-c", 'printf abc >"$0"; head -c 3 "$1"', *map(str, fifos)]
        children = children_of(server.pid)
        server.family = [server.pid, *children, *(pid for child in children for pid in children_of(child))]
        return server

    return serve


@pytest.mark.parametrize("text", ["-p 5,6", "-p 5 -p 6", "-p 5,6,", "-p 5\n6"])
def test_spellings(text):
    assert parse(text.split(" ")).plan.pids == (5, 6)


def test_children_are_counted_exactly_and_unharmed(serve, measure, engine, ordinary_user):
    server = serve(**ordinary_user)
    run = measure(*WORK, "--engine", engine, "-p", server.pid, "--children", *server.load, **ordinary_user)
    assert (run.status, run.stdout, total(run.region)) == (0, "abc", (24, 240, "counted"))
    assert calls_by_process(run.region) == dict.fromkeys(server.family, 6) and len(server.family) == 4
    assert (run.report["pid"], run.report["exit"]) == (server.pid, None)
    assert run.report["load"] == {"command": server.load, "exit": {"code": 0, "signal": None}}
    assert subprocess.check_output(server.load) == b"abc"
    server.tell()
    assert server.finish().status == 0


@pytest.mark.parametrize("options", [(), ("--aggregate-results",), ("--no-follow",), ("--follow-pthread",)])
def test_children_without_a_trigger_are_counted_once(serve, measure, options):
    server = serve()
    subprocess.run(server.load, check=True)  # From now on, only work() faults.
    pids = f"{server.pid},{server.family[-1]}"
    run = measure("-e", "page-faults", *options, "-p", pids, "--children", *server.load)
    assert total(run.region)[1:] == (240, "counted")


def test_a_note_names_the_children_that_are_left_out(serve, measure):
    server = serve()
    first, second, *others = server.family
    run = measure(*WORK, "-p", f"{second},{first}", "-p", second, *server.load)
    assert calls_by_process(run.region) == {first: 6, second: 6} and run.report["pid"] == second
    assert set(re.findall(r"(\d+) prefork", run.note("children-left-out"))) == set(map(str, others))


def test_the_table_has_a_sum_for_each_process(serve):
    server = serve()
    table = run_hwmon(*WORK, "-p", server.pid, "--children", *server.load).stderr
    sums = re.findall(r"^(\d+) prefork, \d threads +6 +60 +25.0%", table, re.MULTILINE)
    assert sorted(map(int, sums)) == sorted(server.family), table


def test_a_child_that_cannot_be_traced_makes_the_total_partial(serve, measure, launch):
    server = serve()
    other = launch("--verbose", "--follow-pthread", "-p", server.family[-1])
    other.expect("attached to", "stderr")
    run = measure(*WORK, "-p", server.pid, "--children", *server.load)
    assert total(run.region) == (18, 180, "partial") and "already traced" in run.note("process-not-counted")
    refused = measure(*WORK, "-p", f"{server.pid},{server.family[-1]}", *server.load)
    assert (refused.status, refused.stdout) == (125, "") and "already traced" in refused.stderr
    assert subprocess.check_output(server.load) == b"abc"


@pytest.mark.parametrize("options", [(), WORK])
def test_the_run_lasts_until_the_last_named_process_ends(serve, launch, options):
    first, second = serve("first"), serve("second")
    running = launch("--verbose", *options, "-p", f"{first.pid},{second.pid}")
    running.expect("attached to", "stderr")
    first.tell()
    wait_until(lambda: status_field(first.pid, "State") == "Z", "the first has ended")
    subprocess.run(second.load, check=True)
    second.process.kill()
    run = running.finish()
    assert run.report["exit"] == {"code": 0, "signal": None} and total(run.region)[1] >= 60


def test_a_name_that_only_a_child_has(build, start, launch):
    shell = start("sh", "-c", '"$0" 1 0; true', build("triggers/hot.c"))
    running = launch("--verbose", "-f", "mix", "-p", shell.pid, "--children")
    said = "".join(running.lines_up_to("attached to", "stderr"))
    (child,) = Ancestry().children([shell.pid])
    wait_until_it_has_run(child)
    run = running.end()
    shell.tell()
    assert total(run.region, "task-clock")[0] > 0 and "keeps looking" not in said + run.stderr


def test_hwmon_is_not_among_its_shells_children():
    script = '"$@" -p $$ --children --follow-fork true; exit $?'
    run = run_hwmon(command=["sh", "-c", script, "sh", *HWMON])
    assert run.status == 0 and not re.search(r"^\d+ (python|hwm)", run.stderr, re.MULTILINE)


def test_killing_hwmon_lets_every_process_go(serve, attach):
    server = serve()
    attach(server, *WORK, "--children", "--engine", "software").end(signal.SIGKILL)
    for pid in server.family:
        wait_until_untraced(pid)
    assert subprocess.check_output(server.load) == b"abc"


@pytest.mark.parametrize(
    ("load", "status"), [(["sh", "-c", "exit 7"], 7), (["no-such-command"], 127), (["true"], 125)]
)
def test_the_loads_failure_comes_first(serve, measure, load, status):
    server = serve()
    assert measure(*WORK, "-p", server.pid, *load).status == status
    assert status_field(server.pid, "TracerPid") == "0"


def test_the_load_inherits_what_hwmon_was_given(serve, measure):
    show = (
        "grep",
        "-hE",
        "^(Sig(Blk|Ign)|TracerPid|Max (open|locked))",
        "/proc/self/status",
        "/proc/self/limits",
    )
    given = "sh", "-c", 'ulimit -Sn 500; trap "" INT; exec "$@"', "sh"
    run = measure("-r", 2, "-p", serve().pid, *show, command=[*given, *HWMON])
    assert run.stdout == 2 * subprocess.check_output([*given, *show], text=True)


def test_repeats(serve, measure):
    server = serve()
    run = measure(*WORK, "-r", 2, "--no-cmd-output", "-p", server.pid, *server.load)
    assert (run.stdout, run.report["runs"], total(run.region)) == ("", 2, (6, 60, "counted"))


def test_a_timeout_leaves_the_load_running(serve, launch):
    running = launch("-t", 0.05, "-p", serve().pid, "cat")
    assert running.process.wait() == 0
    run = running.finish()
    assert run.report["load"]["exit"] is None and "cat" in run.note("left-running")


def test_ctrl_c_gives_a_report(serve, launch):
    running = launch("-p", serve().pid, "sh", "-c", "echo ready; exec cat", process_group=0)
    running.expect("ready")
    os.killpg(running.pid, signal.SIGINT)
    assert running.process.wait() == 130 and running.finish().report["regions"]


def test_watch(serve):
    server, descriptors = serve(), os.listdir("/proc/self/fd")
    with hwmon.watch(server.pid, events="page-faults", functions="work", children=True) as watching:
        subprocess.run(server.load, check=True)
        with pytest.raises(hwmon.HwmonError, match="has ended"):
            _ = watching.result
    (region,) = watching.result.regions
    assert (region.total.calls, *region.total.counts["page-faults"][:2]) == (24, 240, "counted")
    assert watching.result.interrupted is None and os.listdir("/proc/self/fd") == descriptors


def test_watch_lets_go_when_the_block_raises(serve):
    server = serve()
    with pytest.raises(KeyError), hwmon.watch(server.family[:2], functions="work") as watching:
        subprocess.run(server.load, check=True)
        raise KeyError
    assert watching.result.regions[0].total.calls == 12 and status_field(server.pid, "TracerPid") == "0"


@pytest.mark.parametrize("pid", [int(Path("/proc/sys/kernel/pid_max").read_text()), 0, "12", []])
def test_watch_refuses_before_the_block(pid):
    with pytest.raises(hwmon.HwmonError), hwmon.watch(pid):
        pytest.fail("the block ran")
