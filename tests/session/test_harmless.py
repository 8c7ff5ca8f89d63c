"""The target survives any end of hwmon, and gets its signals once."""

import ctypes
import os
import pty
import shutil
import signal
import subprocess

import pytest

from tests.support import (
    HWMON,
    file_code,
    need,
    need_program,
    run_hwmon,
    status_field,
    total,
    wait_until,
    wait_until_it_has_run,
    wait_until_untraced,
)

ROUNDS = int(os.environ.get("HWMON_TEST_ROUNDS", "4"))


@pytest.mark.stress
@pytest.mark.timeout(0)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_threads_that_hit_the_trigger_nonstop_survive(start, attach, build, engine, ending):
    target = start(build("triggers/hot.c"), 8, 0)
    code = file_code(target.pid)
    for _ in range(ROUNDS):
        hwmon = attach(target, "-f", "mix", "--engine", engine)
        wait_until_it_has_run(target.pid)
        run = hwmon.end(ending)
        assert run.status == (0 if ending == signal.SIGINT else -signal.SIGKILL), run.stderr
        wait_until_untraced(target.pid)
    assert file_code(target.pid) == code
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_killing_hwmons_whole_group_spares_an_attached_target(start, attach, build, engine):
    target = start(build("triggers/hot.c"), 2, 0)
    hwmon = attach(target, "-f", "mix", "--engine", engine, start_new_session=True)
    os.killpg(hwmon.pid, signal.SIGKILL)
    wait_until_untraced(target.pid)
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_the_ring_is_safe_even_if_the_guardian_is_killed(start, attach, build):
    target = start(build("triggers/hot.c"), 2, 0)
    code = file_code(target.pid)
    hwmon = attach(target, "-f", "mix", "--engine", "ring")
    assert file_code(target.pid) == code
    os.kill(int(status_field(target.pid, "TracerPid")), signal.SIGKILL)
    run = hwmon.finish()
    assert run.status == 125 and "was killed" in run.stderr
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_launched_target_outlives_hwmon(launch, build, engine, ending):
    hwmon = launch("-f", "mix", "--engine", engine, build("triggers/hot.c"), 4, 0)
    hwmon.expect("ready")
    hwmon.process.send_signal(ending)
    assert hwmon.process.wait() == (-ending if ending == signal.SIGKILL else 128 + ending)
    hwmon.tell()
    run = hwmon.finish()
    assert run.stdout == "right\n"
    assert (run.report is None) == (ending == signal.SIGKILL)


BUGGY = """
import itertools
from hwmon.triggers.patch.counts.thread_counts import ThreadCounts
from hwmon.triggers.breakpoints.regions import ThreadRegions
calls, enter = itertools.count(), ThreadRegions.enter
ThreadRegions.enter = lambda *arguments: enter(*arguments) if next(calls) < 50 else 1 / 0
ThreadRegions.room_for_whole_calls = lambda *_: 0
ThreadCounts.take_visits = lambda _: 1 / 0
"""


def test_a_bug_of_ours(start, build, engine):
    target = start(build("triggers/hot.c"), 4, 0)
    run = run_hwmon("-p", target.pid, "-f", "mix", "--engine", engine, change=BUGGY, may_crash=True)
    assert run.status == 125 and "ZeroDivisionError" in run.stderr
    wait_until_untraced(target.pid)
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_a_full_disk(start, build):
    """The front fails, and the guardian leaves as it does at any other end."""
    target = start(build("triggers/hot.c"), 2, 0)
    options = "-o", "/dev/full", "--print-interval", 10, "-t", 0.2
    run = run_hwmon(*options, "-p", target.pid, "-f", "mix", "--engine", "software")
    assert run.status == 125 and "space" in run.stderr
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_signals_arrive_once_with_their_information(launch, build, engine):
    hwmon = launch("-f", "work", "--engine", engine, build("session/signals.c"))
    pid, number = int(hwmon.expect("ready").split()[1]), signal.SIGRTMIN + 1
    for value in (1, 2, 3):
        assert ctypes.CDLL(None).sigqueue(pid, number, ctypes.c_void_p(value)) == 0
    heard = [hwmon.expect("signal") for _ in range(3)]
    assert heard == [f"signal {number} from {os.getpid()} value {value}" for value in (1, 2, 3)]
    hwmon.tell()
    assert hwmon.finish()[:2] == (0, "done\n")


@pytest.mark.parametrize("mode", [["--aggregate-results"], ["-f", "work"]])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_the_whole_job_is_left_to_the_target(launch, build, mode, number):
    hwmon = launch(*mode, build("session/signals.c"), start_new_session=True)
    hwmon.expect("ready")
    os.killpg(hwmon.pid, number)
    hwmon.expect(f"signal {number}")
    with pytest.raises(subprocess.TimeoutExpired):
        hwmon.process.wait(0.3)
    hwmon.tell()
    run = hwmon.finish()
    assert (run.status, run.stdout, run.report["exit"]["code"]) == (0, "done\n", 0)


def test_ignored_signal_does_not_interrupt_a_blocked_call(launch, build):
    hwmon = launch(build("session/signals.c"))
    pid = int(hwmon.expect("ready").split()[1])
    wait_until(lambda: status_field(pid, "State") == "S", "it blocks")
    switches = status_field(pid, "voluntary_ctxt_switches")
    os.kill(pid, signal.SIGWINCH)
    wait_until(lambda: status_field(pid, "voluntary_ctxt_switches") != switches, "it has been woken")
    hwmon.tell()
    assert hwmon.finish()[:2] == (0, "done\n")


def test_ctrl_z_and_fg_on_a_terminal(build, scratch):
    master, terminal = pty.openpty()
    shell = subprocess.Popen(
        [need_program("setsid"), "--ctty", "bash", "--norc", "-i"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
    )
    os.set_blocking(master, False)
    screen = bytearray()

    def type_and_see(keys, text):
        def shown():
            screen.extend(os.fdopen(master, "rb", buffering=0, closefd=False).read(4096) or b"")
            return text.encode() in screen

        screen.clear()
        os.write(master, keys.encode())
        wait_until(shown, f"{text!r} shows")

    try:
        script = f'echo $$ >{scratch}/pid; echo re""ady; read line; echo "got $line"; exit 3'
        type_and_see(f"{' '.join(HWMON)} -o {scratch}/r.json -f malloc sh -c '{script}'\n", "ready")
        type_and_see("\x1a", "Stopped")
        # The shell sees only hwmon stop. Until the target has too, its read can take what is typed.
        target = int((scratch / "pid").read_text())
        wait_until(lambda: status_field(target, "State") in ("t", "T"), "the target has stopped")
        type_and_see("fg\n", "exit 3'")
        type_and_see("word\n", "got word")
        type_and_see("echo status $?\n", "status 3")
        type_and_see(f"TOLERANT=1 {' '.join(HWMON)} -f work {build('session/signals.c')}\n", "ready")
        type_and_see("\x1a", f"signal {signal.SIGTSTP}")
        type_and_see("fg\n", "-f work")
        type_and_see("\n", "total")
    finally:
        os.close(master)
        os.close(terminal)
        shell.wait()


@pytest.fixture
def setuid(build, scratch):
    """A copy of a harmless program that runs as user 1. With WAIT set, it waits for the test."""
    if os.geteuid() != 0 or os.statvfs(scratch).f_flag & os.ST_NOSUID:
        pytest.skip("a setuid program takes root, and a file system that allows it")
    path = shutil.copy(build("session/identity.c"), scratch)
    os.chown(path, 1, 1)
    os.chmod(path, 0o4755)
    return path


@pytest.mark.parametrize("mode", [[], ["--aggregate-results"]])
def test_setuid_command_is_refused_to_a_user_and_counted_for_root(measure, setuid, ordinary_user, mode):
    run = measure(*mode, setuid, **ordinary_user)
    assert (run.status, run.stdout) == (125, "") and "setuid" in run.stderr
    run = measure(*mode, setuid)
    assert run.stdout.startswith("1 ") and total(run.region)[1] > 20


def test_setuid_child_keeps_its_privilege(measure, setuid, ordinary_user):
    command = "sh", "-c", f"MARK=kept {setuid} one two; true"
    alone = subprocess.check_output(command, text=True, **ordinary_user)
    run = measure(*command, **ordinary_user)
    assert run.stdout == alone == "1 3 two kept\n"
    assert total(run.region)[2] == "partial" and "privileged-program" in run.codes


@pytest.mark.parametrize("as_root", [True, False])
def test_setuid_child_is_noticed_without_a_tracer(launch, setuid, ordinary_user, as_root):
    command = "sh", "-c", f"WAIT=1 {setuid}; true"
    hwmon = launch("--verbose", "--aggregate-results", *command, **({} if as_root else ordinary_user))
    hwmon.expect("gained privilege", "stderr")
    hwmon.tell()
    run = hwmon.finish()
    assert "\n1 " in run.stdout and total(run.region)[2] == "partial"
    assert ("--exec-split-results" if as_root else "sudo") in run.note("privileged-program")


def test_root_counts_a_setuid_child_with_a_tracer(measure, setuid):
    run = measure("--exec-split-results", "sh", "-c", f"{setuid}; true")
    (row,) = (thread for thread in run.region["threads"] if thread["comm"] == "identity")
    assert row["counts"]["page-faults"]["value"] > 20 and total(run.region)[2] == "counted"


def test_root_counts_a_setuid_child_of_a_process_that_has_changed_its_user(measure, setuid):
    os.chown(setuid, 0, 0)
    os.chmod(setuid, 0o4750)
    run = measure(need_program("setpriv"), "--reuid=1", "--regid=0", "--keep-groups", setuid)
    last = run.region["threads"][-1]
    assert run.stdout.startswith("0 ") and len(run.region["threads"]) == 2
    assert last["comm"] == "identity" and last["counts"]["page-faults"]["value"] > 20


def test_root_attaches_to_a_setuid_program_that_is_already_running(start, measure, setuid):
    target = start(setuid, env={"WAIT": "1"})
    run = measure("-p", target.pid, "-t", 0.3)
    assert total(run.region)[2] == "counted" and "privileged-program" not in run.codes


@pytest.mark.hardware("x86-64")
def test_32_bit_program_is_counted_and_its_triggers_are_refused(measure, scratch):
    (scratch / "exit.s").write_text(".globl _start\n_start: mov $1, %eax; mov $4, %ebx; int $0x80\n")
    subprocess.run(
        [need_program("gcc"), "-m32", "-nostdlib", "-static", "exit.s", "-o", "small"],
        cwd=scratch,
        check=True,
    )
    run = measure(scratch / "small")
    assert (run.status, total(run.region)[2]) == (4, "counted")
    run = measure("-f", "_start", scratch / "small")
    assert run.status == 125 and "32-bit" in run.stderr


def test_leak_sanitizer(measure, start, build):
    program = build("workers.c", "-fsanitize=leak")
    need(subprocess.run([program], capture_output=True).returncode == 0, "LeakSanitizer does not work here")
    for mode in ([], ["--aggregate-results"]):
        run = measure(*mode, program)
        assert (run.status, run.stdout, total(run.region)[2]) == (0, "done\n", "counted")
    run = measure("-f", "work", program)
    assert (run.status, run.stdout) == (125, "") and "detect_leaks=0" in run.stderr
    run = measure("-f", "work", program, env={**os.environ, "LSAN_OPTIONS": "detect_leaks=0"})
    assert (run.status, total(run.region)[0]) == (0, 4)
    run = measure("-f", "work", "-p", start(program, "threads", "wait").pid)
    assert run.status == 125 and "LeakSanitizer" in run.stderr
    run = measure("sh", "-c", f"{program}; exit $?")
    assert (run.status, total(run.region)[2]) == (0, "partial") and "target-uses-ptrace" in run.codes


@pytest.mark.parametrize("wrapper", [[], ["env"]])
def test_target_that_is_a_tracer(measure, wrapper):
    run = measure(*wrapper, need_program("strace"), "-e", "trace=exit_group", "sh", "-c", "exit 4")
    assert run.status == 4 and "exit_group(4)" in run.stderr
    assert "target-uses-ptrace" in run.codes
