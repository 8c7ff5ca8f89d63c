"""--print-interval, and what hwmon draws on a terminal."""

import csv
import json
import os
import re
import shlex
import subprocess

import pytest

from tests.support import DEADLINE, HWMON, need_program, run_hwmon, total, wait_until


def json_counts(text):
    lines = [json.loads(line) for line in text.splitlines()]
    return [total(line["regions"][0])[1] for line in lines if "interval" in line and line["regions"]]


COUNTS = {
    "json": json_counts,
    "csv": lambda text: [int(row["value"] or 0) for row in csv.DictReader(text.splitlines())],
    "pfmon": lambda text: list(map(int, re.findall(r"(\d+) page-faults", text))),
    "table": lambda text: list(map(int, re.findall(r"total +\d+ +(\d+)", text.partition("elapsed")[0]))),
}


@pytest.mark.parametrize("format", COUNTS)
def test_intervals_stream_and_add_up(steps, scratch, format):
    path = scratch / "intervals"

    def counts():
        text = path.read_text() if path.exists() else ""
        return list(filter(None, COUNTS[format](text[: text.rfind("\n") + 1])))

    command = [*HWMON, "--print-interval=20", "--format", format, "-o", path, *steps]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0) as hwmon:
        hwmon.stdin.write(b"100\n")
        wait_until(lambda: sum(counts()) == 100, "the first step is reported")
        hwmon.stdin.write(b"23\n")
    assert (hwmon.returncode, sum(counts())) == (0, 123)
    if format == "json":
        spans = [json.loads(line).get("interval") for line in path.read_text().splitlines()]
        assert [span["start_ns"] for span in spans[:-1]] == [0, *(span["end_ns"] for span in spans[:-2])]
        assert run_hwmon("--report", path, "--format=pfmon").stdout.split()[0] == "123"


def test_a_baseline_adds_only_a_total_to_csv_intervals(workers, scratch):
    run_hwmon("-o", scratch / "old.json", *workers)
    run_hwmon("--print-interval=5", "--baseline", scratch / "old.json", "-o", scratch / "new.csv", *workers)
    *rows, last = csv.DictReader((scratch / "new.csv").read_text().splitlines())
    assert sum(int(row["value"] or 0) for row in rows) == 1000
    assert (last["row"], last["value"], last["verdict"]) == ("total", "1000", "same")


@pytest.fixture
def terminal(scratch):
    """terminal(arguments) runs hwmon in a real terminal, and returns a function that drives tmux."""
    base = [need_program("tmux"), "-u", "-S", scratch / "tmux", "-f", os.devnull]

    def tmux(*arguments):
        return subprocess.check_output([*base, *arguments], text=True, timeout=DEADLINE)

    def start(arguments, *variables):
        line = shlex.join(map(str, ["env", "-u", "NO_COLOR", *variables, *HWMON, *arguments]))
        tmux("new-session", "-d", "-x", "90", "-y", "40", f"{line}; echo status $?; exec cat")
        return tmux

    yield start
    tmux("kill-server")


def screen_with(tmux, pattern, *options):
    def screen():
        text = tmux("capture-pane", "-p", *options)
        return re.search(pattern, text) and text

    return wait_until(screen, f"the screen shows {pattern}")


def test_the_live_view_is_redrawn_and_leaves_the_targets_output(terminal, steps):
    tmux = terminal(["--print-interval=50", *steps])
    screen_with(tmux, "never ran")
    tmux("send-keys", "123", "Enter")
    assert screen_with(tmux, r"total +0 +0\b").count("page-faults") == 1
    tmux("send-keys", "0", "Enter")
    final = screen_with(tmux, "status 0", "-S-")  # with the history, where no frame may be left
    assert final.startswith("123\nstep 123")
    assert re.findall(r"total +\d+ +(\d+)", final) == ["123"]


def test_progress_shows_only_while_it_lasts(terminal, steps):
    tmux = terminal(["-r2", *steps])
    screen_with(tmux, "hwmon: .*run 1 of 2")
    tmux("send-keys", "5 0 5 0", "Enter")
    assert "run 2 of 2" not in screen_with(tmux, "status 0").partition("elapsed")[2]


@pytest.mark.parametrize(("variables", "coloured"), [([], True), (["NO_COLOR=1"], False)])
def test_colour_on_a_terminal(terminal, workers, variables, coloured):
    assert ("\x1b[" in screen_with(terminal(workers, *variables), "status 0", "-e")) == coloured
