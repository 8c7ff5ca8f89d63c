"""-l, -L, -i, -I, --check-events-only and --print-syms."""

import json
import os
import subprocess

import pytest

from tests.support import need_program, run_hwmon


def listing(*arguments):
    return json.loads(run_hwmon("--format=json", *arguments).stdout)


@pytest.mark.parametrize(
    "spelling", [["-l^page-faults$"], ["-l", "^page-faults$"], ["--show-events=^PAGE-faults$"]]
)
def test_events_are_listed_by_pattern(spelling):
    assert [line.split()[:2] for line in run_hwmon(*spelling).stdout.splitlines()] == [
        ["page-faults", "thread"]
    ]


def test_the_short_list_has_what_is_available_and_the_long_one_explains_the_rest():
    pattern = "^(page-faults|cycles|iTLB-load-misses)$"
    short, long = (listing(option, pattern)["events"] for option in ("-l", "-L"))
    assert len(long) == 3
    assert short == [event for event in long if event["available"]]
    assert all(event["available"] or event["reason"] for event in long)
    assert run_hwmon("-L", pattern).stdout.count("  available  ") == 3


def test_an_empty_list_says_so():
    run = run_hwmon("-lno-such-event")
    assert (run.stdout, "no event" in run.stderr) == ("", True)


def test_event_info():
    (event,) = listing("-i", "task-clock")["events"]
    assert (event["name"], event["unit"], event["available"]) == ("task-clock", "ns", True)
    assert event["description"].split()[0] in run_hwmon("-i", "task-clock").stdout
    assert run_hwmon("-i", "task-clokc").status == 2


def test_machine_info():
    assert any(os.uname().release in finding["value"] for finding in listing("-I")["findings"])
    assert "perf_event_paranoid" in run_hwmon("-I").stdout


def test_checking_events_runs_nothing(workers):
    run = run_hwmon("--check-events-only", "-e", "task-clock", *workers)
    assert (run.status, "done" in run.stdout, "counted all the time" in run.stdout) == (0, False, True)
    groups = listing("--check-events-only", "-e", "task-clock", *workers)["groups"]
    assert [name for group in groups for name in group["events"]] == ["task-clock", "page-faults"]


def test_functions_are_listed_at_the_addresses_that_nm_gives(workers):
    program = workers[-1]
    symbols = subprocess.check_output([need_program("nm"), program], text=True).splitlines()
    (address,) = (int(line.split()[0], 16) for line in symbols if line.endswith(" work"))
    (function,) = listing("--print-syms=^work$", program)["functions"]
    assert (function["name"], function["sites"][0]["address"]) == ("work", address)
    on_path = run_hwmon("--print-syms", program.name, env=os.environ | {"PATH": str(program.parent)})
    assert {"main", "work", "worker"} <= set(on_path.stdout.split())
    assert run_hwmon("--print-syms", "no-such-program").status == 127
