"""Each kind of system call that the guardian makes fails in turn, at a seeded random moment."""

import os
import random
import re
import resource
import signal
from collections import Counter
from pathlib import Path

import pytest

from tests.safety.failing_guardian import trace_guardian
from tests.support import (
    Background,
    calling,
    file_code,
    need_program,
    run_hwmon,
    start_hwmon,
    start_program,
    stat_fields,
    status_field,
    wait_until,
    wait_until_untraced,
)

COMES_AND_GOES = "libm.so"
ROUNDS = int(os.environ.get("HWMON_FAULT_ROUNDS", "48"))
"""For each engine, launched and attached."""
SEED = int(os.environ.get("HWMON_FAULT_SEED", "0"))
CANNOT_FAIL = {
    "exit_group",
    "futex",
    "getpid",
    "gettid",
    "geteuid",
    "getegid",
    "getuid",
    "getgid",
    "sched_yield",
    "restart_syscall",
    "rt_sigprocmask",  # Only for bad arguments, so glibc goes on to use the mask that it has not got.
}
FAILURES = {
    "openat": "error=EMFILE",
    "perf_event_open": "error=EMFILE",
    "brk": "retval=0",
}
# What a shortage makes fail from some moment on, and not just once.
SHORTAGES = {"openat", "perf_event_open", "mmap", "brk", "pipe2", "memfd_create", "clone", "clone3"}
IN_IMPORTS = {"openat", "read", "mmap", "brk", "newfstatat", "getdents64"}
# Those that touch the target get more turns.
TURNS = {"ptrace": 12, "wait4": 3, "pwrite64": 3, "pread64": 3, "openat": 3}


def watch_some_rounds(hwmon, target):
    """Ends hwmon, unless a failure has. Each round of the target reaps a child, and gets its page faults."""
    childrens_faults = set()

    def is_enough():
        if status_field(target.pid, "TracerPid") != "0":
            childrens_faults.add(stat_fields(target.pid)[8])
        return len(childrens_faults) > 3 or hwmon.process.poll() is not None

    wait_until(is_enough, "the target has made some rounds under hwmon")
    hwmon.process.send_signal(signal.SIGINT)
    return hwmon.finish(may_crash=True)


class Scenario:
    def __init__(self, program, engine, attached, may_fork, scratch, started):
        self._program, self._engine, self._attached, self._may_fork = program, engine, attached, may_fork
        self._log, self._started = scratch / "calls", started

    def run(self, injection):
        """Checks that the target is unharmed, and returns the guardian's system calls."""
        print(injection)
        if self._attached:
            target = self._started(Background(start_program(self._program, "wait")))
            target.expect("ready")
            code = file_code(target.pid, COMES_AND_GOES)
            run = watch_some_rounds(self._start_hwmon(injection, "-p", target.pid), target)
            wait_until_untraced(target.pid)
            assert target.process.poll() is None, (injection, run, target.finish())
            assert file_code(target.pid, COMES_AND_GOES) == code, (injection, run)
            target.tell()
            assert target.finish()[:2] == (0, "right\n"), (injection, run)
        else:
            run = self._start_hwmon(injection, self._program).finish(may_crash=True)
            assert run.stdout == "ready\nright\n" or (run.status, run.stdout) == (125, ""), (injection, run)
        assert run.status in (0, 125), (injection, run)
        guardian = Path(f"{self._log}.pid")
        if guardian.exists() and (pid := guardian.read_text()):
            wait_until(lambda: status_field(pid, "State") in (None, "Z"), "the guardian has ended")
            guardian.unlink()
        return run, self._log.read_text()

    def _start_hwmon(self, injection, *target):
        arguments = "-o", os.devnull, "-f", "work", "--engine", self._engine, *target
        change = calling(trace_guardian, self._log, injection)
        return self._started(Background(start_hwmon(*arguments, change=change, may_fork=self._may_fork)))


@pytest.mark.stress
@pytest.mark.timeout(0)
@pytest.mark.parametrize("engine", ["auto", "ring", "ptrace", "software"])
@pytest.mark.parametrize("attached", [False, True], ids=["launched", "attached"])
@pytest.mark.parametrize(
    ("may_fork", "rounds"), [(True, ROUNDS), (False, ROUNDS // 8)], ids=["forked", "new"]
)
def test_no_failure_harms_the_target(build, engine, attached, may_fork, rounds, scratch, started):
    """`auto` patches, and falls back on breakpoints if that fails.

    In a new interpreter, most calls are those of imports, which may then fail too.
    """
    need_program("strace")
    scenario = Scenario(build("safety/everything.c"), engine, attached, may_fork, scratch, started)
    run, log = scenario.run("none")
    assert run.status == 0
    calls = Counter(re.findall(r"^(\w+)\(", log, re.M))
    failing = calls.keys() - CANNOT_FAIL if may_fork else calls.keys() & IN_IMPORTS
    kinds = [kind for kind in sorted(failing) for _ in range(TURNS.get(kind, 1))]
    generator, injected = random.Random(f"{SEED} {engine} {attached}"), Counter()
    generator.shuffle(kinds)
    for number in range(rounds):
        kind = kinds[number % len(kinds)]
        onwards = "+" if kind in SHORTAGES and generator.random() < 0.5 else ""
        failure = FAILURES.get(kind, "error=ENOMEM")
        run, log = scenario.run(f"{kind}:{failure}:when={generator.randint(1, calls[kind])}{onwards}")
        injected[kind] += "(INJECTED)" in log
    print(f"{injected.total()} of {rounds} rounds failed a call, of {len(+injected)} kinds")
    assert injected.total() > rounds / 2


@pytest.mark.parametrize("limit", [resource.RLIMIT_NOFILE, resource.RLIMIT_AS], ids=["descriptors", "memory"])
def test_letting_go_needs_nothing_new(start, attach, build, engine, limit):
    target = start(build("safety/everything.c"), "wait")
    code = file_code(target.pid, COMES_AND_GOES)
    # No fork, since that would have imported everything already.
    hwmon = attach(target, "-f", "work", "--engine", engine, may_fork=False)
    guardian = int(status_field(target.pid, "TracerPid"))
    hwmon.expect("(fork)", "stderr")
    resource.prlimit(guardian, limit, (0, 0))
    run = hwmon.end()
    assert run.status == 0 or (run.status == 125 and "ulimit" in run.stderr), run.stderr
    assert status_field(guardian, "State") is None and status_field(target.pid, "TracerPid") == "0"
    assert file_code(target.pid, COMES_AND_GOES) == code
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


BUGGY = """
import itertools, pkgutil
owner, name = "{method}".rsplit(".", 1)
owner, calls = pkgutil.resolve_name(owner), itertools.count()
real = getattr(owner, name)
setattr(owner, name, lambda *a, **k: real(*a, **k) if next(calls) < 1 else 1 / 0)
"""


@pytest.mark.parametrize(
    "method",
    [
        "hwmon.counting.thread_table:ThreadTable.open_late",
        "hwmon.counting.thread_table:ThreadTable.close",
        "hwmon.session.traced.task_tree:TaskTree.executed",
        "hwmon.triggers.program:Program.fork",
        "hwmon.triggers.breakpoints.thread:BreakpointThread.handle_claimed_signal",
        "hwmon.triggers.breakpoints.thread:BreakpointThread.stop_counting",
        "hwmon.triggers.breakpoints.traps:Traps.slot_for",
        "hwmon.triggers.patch.backend:PatchBackend.close",
        "hwmon.triggers.patch.thread:PatchedThread.stop_counting",
        "hwmon.triggers.patch.thread:PatchedThread.before_signal",
    ],
)
def test_launched_command_outlasts_a_bug_of_ours(build, method):
    engine = "auto" if ".patch." in method else "software"
    arguments = "-f", "work", "--engine", engine, "sh", "-c", f"{build('safety/everything.c')}; exit 3"
    run = run_hwmon(*arguments, change=BUGGY.format(method=method), may_crash=True)
    assert run[:2] == (3, "ready\nright\n") and "ZeroDivisionError" in run.stderr
