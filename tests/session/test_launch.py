"""The command gets what it would get without hwmon."""

import os
import resource
import signal
import subprocess

import pytest

from tests.support import run_hwmon, total

MODES = {"traced": [], "untraced": ["--aggregate-results"], "triggered": ["-f", "malloc"]}


@pytest.fixture(params=MODES)
def mode(request):
    return ["-o", os.devnull, *MODES[request.param]]


def alone_and_measured(mode, *command, **options):
    """What a new interpreter changes for itself is the subject, so this is no fork."""
    alone = subprocess.run(command, capture_output=True, text=True, **options)
    return alone.stdout, run_hwmon(*mode, *command, may_fork=False, **options).stdout


def test_environment_is_as_received(mode):
    environment = {"PATH": os.environ["PATH"], "LANG": "C", "ODD": "a b\n$c", "PYTHONPATH": os.getcwd()}
    alone, measured = alone_and_measured(mode, "env", env=environment)
    assert measured == alone and "LC_CTYPE" not in measured


def test_arguments_are_passed_untouched(mode):
    words = ["--help", "", "-e", "a b", "--", "ü"]
    assert run_hwmon(*mode, "printf", "[%s]", *words).stdout == "".join(f"[{word}]" for word in words)


def test_descriptors_are_the_same(mode, tmp_path):
    with open(tmp_path / "extra", "w") as extra:
        alone, measured = alone_and_measured(mode, "ls", "/proc/self/fd", pass_fds=[extra.fileno()])
    assert measured == alone


def test_closed_standard_input_stays_closed(mode):
    alone, measured = alone_and_measured(mode, "ls", "/proc/self/fd", preexec_fn=lambda: os.close(0))
    assert measured == alone


def test_limits_and_signal_settings_are_the_same(mode):
    def set_up():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTRAP])
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)

    command = "grep", "-hE", "^Sig(Blk|Ign)|^Max", "/proc/self/status", "/proc/self/limits"
    alone, measured = alone_and_measured(mode, *command, preexec_fn=set_up)
    assert measured == alone


def test_pipeline_ends_by_sigpipe(mode):
    run = run_hwmon(*mode, "bash", "-c", "yes | head -1; echo ${PIPESTATUS[0]}")
    assert (run.status, run.stdout, run.stderr) == (0, "y\n141\n", "")


@pytest.mark.parametrize(
    ("script", "status", "exit"),
    [("exit 3", 3, {"code": 3, "signal": None}), ("kill -KILL $$", 137, {"code": None, "signal": 9})],
)
@pytest.mark.parametrize("options", MODES.values(), ids=MODES)
def test_failing_command_keeps_its_status_and_gets_a_report(measure, options, script, status, exit):
    run = measure(*options, "sh", "-c", script)
    assert (run.status, run.report["exit"], total(run.region)[2]) == (status, exit, "counted")


def test_commands_that_cannot_run(mode, tmp_path):
    (tmp_path / "plain").write_text("")
    (tmp_path / "orphan").write_text("#!/no/such/shell\n")
    (tmp_path / "orphan").chmod(0o755)
    for command, status, cause in [
        ("no-such-command", 127, "not found"),
        (tmp_path / "orphan", 127, "interpreter"),
        (tmp_path / "plain", 126, "chmod"),
        (tmp_path, 126, "directory"),
    ]:
        run = run_hwmon(*mode, command)
        assert run.status == status and cause in run.stderr


def test_script_without_an_interpreter_line_runs(tmp_path):
    (tmp_path / "script").write_text("echo ran\n")
    (tmp_path / "script").chmod(0o755)
    assert run_hwmon(tmp_path / "script").stdout == "ran\n"


def test_own_start_up_is_not_counted(measure):
    assert total(measure("true").region)[1] < 150  # Python alone takes about a thousand.


def test_no_cmd_output(measure):
    run = measure("--no-cmd-output", "sh", "-c", "echo out; echo err >&2")
    assert (run.status, run.stdout, run.stderr) == (0, "", "")


def test_pin_command(measure):
    cpu = max(os.sched_getaffinity(0))
    run = measure("--pin-command", "--cpu-list", cpu, "grep", "Cpus_allowed_list", "/proc/self/status")
    assert run.stdout.split()[1] == str(cpu)
    assert measure("--pin-command", "--cpu-list", 4000, "true").status == 2


def test_timeout_ends_counting_and_leaves_the_command_running(launch, build):
    hwmon = launch("-t", 0.3, "-f", "mix", build("triggers/hot.c"), 1, 0)
    hwmon.expect("ready")
    status = hwmon.process.wait()
    hwmon.tell()
    run = hwmon.finish()
    assert status == (0 if total(run.region)[0] else 125)  # It may have had no CPU in that time.
    assert (run.stdout, run.report["exit"]) == ("right\n", None)
    assert str(run.report["pid"]) in run.note("left-running")
