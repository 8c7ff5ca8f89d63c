"""Formats, destinations and exit statuses, through the command line."""

import csv
import json
import os
import re
import resource
import signal
import subprocess

import pytest

from tests.support import DEADLINE, HWMON, run_hwmon, total, values, wait_until

EXACT = [100, 200, 300, 400]


def test_the_table_goes_to_stderr_without_colour(workers):
    run = run_hwmon(*workers)
    assert (run.status, run.stdout) == (0, "done\n")
    assert re.findall(r"workers +1 +(\d+) +(\d+)\.0% █", run.stderr) == [
        (f"{n}", f"{n // 10}") for n in EXACT
    ]
    assert re.search(r"total +4 +1,000", run.stderr)
    assert "\x1b" not in run.stderr


def test_pfmon_lines_go_to_stdout(workers):
    lines = re.findall(
        r"(\S+) page-faults \S+ \((\d+),(\d+),\d+\)", run_hwmon("--format=pfmon", *workers).stdout
    )
    assert [count for count, _, _ in lines] == ["never-ran", *map(str, EXACT)]
    assert len({pid for _, pid, _ in lines}) == 1
    assert len({tid for _, _, tid in lines}) == 5


def test_csv_goes_to_stderr_and_is_the_same_with_any_number_format(workers):
    rows = csv.DictReader(
        run_hwmon("--format=csv", "--eu-counter-format", *workers, 1000).stderr.splitlines()
    )
    assert [row["value"] for row in rows if row["calls"] == "1"] == ["1000", "2000", "3000", "4000"]


def test_json_goes_to_stderr(workers):
    assert values(json.loads(run_hwmon("--format=json", *workers).stderr)["regions"][0]) == EXACT


@pytest.mark.parametrize("format", ["json", "table"])
def test_a_plain_run_loads_only_what_it_needs(format):
    run = run_hwmon(
        f"--format={format}", "true", may_fork=False, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = set(re.findall(r"\| +([\w.]+)$", run.stderr, re.MULTILINE))
    assert "hwmon.result" in imported and ("json" in imported) == (format == "json")
    assert not imported & {"csv", "click", "jinja2", "difflib", "inspect", "subprocess", "capstone"}
    assert not imported & {"hwmon.report.saved", "hwmon.symbols.names.source_names", "hwmon.triggers.backend"}


@pytest.mark.parametrize(("option", "text"), [("us", "1,000"), ("eu", "1.000"), ("hex", "0x3e8")])
def test_number_formats_of_an_aggregate(workers, option, text):
    run = run_hwmon("--format=pfmon", "--aggregate-results", f"--{option}-counter-format", *workers)
    assert run.stdout.split() == ["done", text, "page-faults"]


def test_an_aggregate_has_no_thread_rows(measure, workers):
    region = measure("--aggregate-results", *workers).region
    assert (region["threads"], total(region)) == ([], (4, 1000, "counted"))


@pytest.mark.parametrize(("format", "time"), [("table", r" time\n"), ("pfmon", r"# real 0h00m\d\d\.\d{3}s")])
def test_header_and_time(workers, format, time):
    plain, full = (
        run_hwmon("-o-", "--format", format, *extra, *workers).stdout
        for extra in ([], ["--with-h", "--show-t"])
    )
    for pattern in (rf"kernel: +{re.escape(os.uname().release)}", time):
        assert re.search(pattern, full)
        assert not re.search(pattern, plain)


def test_a_metric_reaches_every_format(workers):
    for format, text in (
        ("table", "4,000"),
        ("pfmon", "# 4000 kib"),
        ("csv", "kib=1600"),
        ("json", '"kib": 4000'),
    ):
        assert text in run_hwmon("-o-", "--format", format, "--metric", "kib=4*page-faults", *workers).stdout


@pytest.mark.parametrize("option", ["--verbose", "--debug"])
def test_the_story_is_told_on_request(measure, workers, option):
    assert "work" in measure(option, *workers).stderr
    assert measure(*workers).stderr == ""


def test_debug_shows_where_an_error_came_from():
    done = subprocess.run([*HWMON, "--debug", "-e", "nonsense", "true"], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -TERM $$"], 128 + signal.SIGTERM),
        (["--nonsense", "true"], 2),
        (["-e", "nonsense", "true"], 2),
        (["-f", "no_such_function", "true"], 125),
        (["-f", "no_such_function", "false"], 1),
        (["/"], 126),
        (["no-such-command"], 127),
    ],
)
def test_exit_status(arguments, status):
    assert run_hwmon(*arguments).status == status


def test_an_attached_targets_failure_is_not_hwmons(scratch):
    path = scratch / "report.json"
    with subprocess.Popen(["sh", "-c", "read line; exit 7"], stdin=subprocess.PIPE) as target:
        hwmon = subprocess.Popen([*HWMON, "--print-interval=10", "-o", path, "-p", str(target.pid)])
        wait_until(lambda: path.exists() or hwmon.poll(), "hwmon has attached")
    assert (target.returncode, hwmon.wait(DEADLINE)) == (7, 0)


def test_a_file_is_named_after_pid_host_and_rank(workers, scratch):
    run_hwmon("-o", scratch / "%h.%r.%p.%%p.json", *workers, env=os.environ | {"PMI_RANK": "5"})
    (path,) = scratch.iterdir()
    pid = json.loads(path.read_text())["regions"][0]["threads"][0]["pid"]
    assert path.name == f"{os.uname().nodename}.5.{pid}.%p.json"


def test_the_last_file_and_format_win(workers, scratch):
    run_hwmon("-o", "alias.csv", "--format=pfmon", "-o", "mine", "--format=json", *workers, cwd=scratch)
    assert [path.name for path in scratch.iterdir()] == ["mine"]
    assert values(json.loads((scratch / "mine").read_text())["regions"][0]) == EXACT


def test_appended_csv_has_one_header(workers, scratch):
    for _ in range(2):
        run_hwmon("-o", scratch / "runs.csv", "--append", *workers)
    rows = csv.DictReader((scratch / "runs.csv").read_text().splitlines())
    assert [row["value"] for row in rows] == ["", *map(str, EXACT)] * 2


def test_a_link_and_its_file_mode_survive(workers, scratch):
    (scratch / "real").write_text("old" * 10_000)
    (scratch / "real").chmod(0o640)
    (scratch / "link.json").symlink_to("real")
    run_hwmon("-o", scratch / "link.json", *workers)
    assert values(json.loads((scratch / "real").read_text())["regions"][0]) == EXACT
    assert ((scratch / "link.json").is_symlink(), (scratch / "real").stat().st_mode & 0o777) == (True, 0o640)


def test_dev_stdout_keeps_what_the_target_wrote_there(workers, scratch):
    with open(scratch / "log", "w") as log:
        subprocess.run([*HWMON, "-o", "/dev/stdout", "--format=json", *workers], stdout=log, check=True)
    first, report = (scratch / "log").read_text().splitlines()
    assert (first, values(json.loads(report)["regions"][0])) == ("done", EXACT)


def test_dev_null(workers):
    assert run_hwmon("-o", "/dev/null", *workers)[:3] == (0, "done\n", "")


def test_a_fifo(workers, scratch):
    os.mkfifo(scratch / "pipe.json")
    with subprocess.Popen([*HWMON, "-o", scratch / "pipe.json", *workers], stdout=subprocess.DEVNULL):
        assert values(json.loads((scratch / "pipe.json").read_text())["regions"][0]) == EXACT


@pytest.mark.parametrize("option", ["-o", "--smpl-outfile"])
@pytest.mark.parametrize("name", ["missing/report", ".", "new/", "x" * 300])
def test_a_file_that_cannot_be_written_is_refused_before_the_start(workers, scratch, option, name):
    run = run_hwmon(option, f"{scratch}/{name}", *workers)
    assert (run.status, run.stdout, "cannot write" in run.stderr) == (125, "", True)


def test_a_refused_run_keeps_the_old_file(scratch):
    (scratch / "report").write_text("precious")
    for refused in (["-e", "nonsense", "true"], ["--print-interval=10", "no-such-command"]):
        assert run_hwmon("-o", scratch / "report", *refused).status in (2, 127)
    assert [path.read_text() for path in scratch.iterdir()] == ["precious"]


@pytest.mark.parametrize("options", [[], ["--append"]])
def test_a_write_that_fails_keeps_the_old_file_and_the_result(workers, scratch, options):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (scratch / "report").write_text("precious")
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # The limit would cut bytecode short too.
    run = run_hwmon("-o", scratch / "report", *options, *workers, preexec_fn=small_disk, env=environment)
    assert (run.status, run.stdout) == (125, "done\n")
    assert "1,000" in run.stderr
    assert "cannot write" in run.stderr
    assert [path.read_text() for path in scratch.iterdir()] == ["precious"]


@pytest.mark.parametrize(("redirection", "status"), [("2>&-", 0), ("2>/dev/full", 125)])
def test_a_broken_stderr_leaves_the_target_alone(workers, redirection, status):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *HWMON]
    assert run_hwmon("-v", "--print-interval=1", *workers, command=shell)[:2] == (status, "done\n")


@pytest.mark.parametrize("arguments", [["--help"], ["--format=pfmon", "-e", "page-faults", "true"]])
def test_a_reader_that_has_gone_is_no_error(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*HWMON, *arguments], stdout=writing, stderr=subprocess.PIPE, timeout=DEADLINE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
