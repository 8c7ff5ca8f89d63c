"""A patched program behaves as it does alone, and each figure is exact or marked."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from hwmon.kernel import procfs
from hwmon.kernel.libc import MACHINE, PAGE_SIZE
from tests.support import need, need_program, total, values, wait_until_it_has_run

PATCH = "--engine", "patch", "-e", "page-faults"
FRAMES = "-f", "outer,middle,inner,load"
x86_only = pytest.mark.hardware("x86-64")  # On arm64 a jump fits anywhere.
needs_a_clock_to_forbid = pytest.mark.hardware("x86-64")


@pytest.fixture
def habits(build):
    return build("patching/habits.c", "-O2", "-g", "-Wl,-z,lazy")


@pytest.fixture
def signals(build):
    return build("patching/signals.c", "-O2", "-g")


@pytest.fixture
def frames(build):
    return build("patching/frames.cpp", "-O2", "-g", "-rdynamic")


def limited(kind, size):
    return lambda: resource.setrlimit(kind, (size, size))


def assert_only_stubs_stay(pid, before):
    """A page near the program, and one near its libraries."""
    left = [m for m in procfs.mappings(pid) if m not in before and m.path != "[heap]"]
    assert [(m.end - m.start, m.permissions, m.path) for m in left] == [(PAGE_SIZE, "r-xp", "")] * len(left)
    assert len(left) <= 2


@pytest.mark.parametrize("mode", ["throw", "backtrace", "handled"])
def test_unwinders_see_every_frame(measure, frames, mode):
    alone = subprocess.run([frames, mode], capture_output=True, text=True, check=True)
    run = measure(*PATCH, "-f", "outer,middle,inner" + (",load" if mode == "handled" else ""), frames, mode)
    assert run[:2] == (0, alone.stdout) and "destroyed" in run.stdout
    # The handler must find the fault in the program's own code, so the jumps come out at the first one.
    expected = (1, "partial") if mode == "handled" else (3, "counted")
    assert {total(region)[::2] for region in run.report["regions"]} == {expected}


def test_core_dump_has_every_frame_of_every_thread(measure, frames, scratch):
    """The crash is in the first instruction of load(), while three threads are mostly in probes."""
    gdb, hard_limit = need_program("gdb"), resource.getrlimit(resource.RLIMIT_CORE)[1]
    with open("/proc/sys/kernel/core_pattern") as pattern:
        if not hard_limit or set(pattern.read()) & set("|/@"):
            pytest.skip("this machine keeps core dumps elsewhere")
    options = {"cwd": scratch, "preexec_fn": limited(resource.RLIMIT_CORE, hard_limit)}
    run = measure(*PATCH, *FRAMES, "-f", "spin", frames, "crash", **options)
    assert run.status in (-signal.SIGSEGV, 128 + signal.SIGSEGV)
    (core,) = (path for path in scratch.iterdir() if path.suffix != ".json")
    command = gdb, "-batch", "-nx", "-ex", "thread apply all bt", frames, core
    seen = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    core.unlink()
    stacks = [re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", part, re.M) for part in seen.split("\nThread ")[1:]]
    assert stacks.pop() == ["load", "inner", "middle", "outer", "main"], seen
    assert len(stacks) == 3 and all("spinner" in stack[:2] and stack[0] != "??" for stack in stacks), seen


@pytest.mark.parametrize("mode", ["plain", "alternate"])
def test_handler_calls_a_function_while_its_thread_is_mostly_in_probes(measure, signals, mode):
    run = measure(*PATCH, "-f", "work,touching", signals, mode)
    (calls, handled), (work, touching) = map(int, run.stdout.split()), run.report["regions"]
    assert total(touching) == (handled, handled, "counted")
    assert total(work)[::2] == (calls, "counted") and total(work)[1] <= handled


@pytest.mark.parametrize("following", [(), ("--follow-pthread",)], ids=["followed", "not followed"])
def test_child_of_a_handler_returns_into_the_patched_function(measure, signals, following):
    run = measure(*PATCH, *following, "-f", "work", signals, "fork")
    assert (run.status, run.stdout.split()[1]) == (0, "100")


def test_vfork_and_posix_spawn(measure, habits):
    run = measure(*PATCH, "-f", "work", habits, "spawn")
    assert run[:2] == (0, "right\n") and total(run.region) == (41, 41, "counted")


def test_library_is_unloaded_and_loaded_again(measure, habits, build):
    plugin = build("patching/plugin.c", "-O2", "-shared", "-fPIC", "-Wl,-z,lazy")
    run = measure(*PATCH, "-f", "plugged,ends_in_library", habits, "reload", plugin)
    assert run[:2] == (0, "right\n")
    assert [total(region)[::2] for region in run.report["regions"]] == [(20, "counted")] * 2


def test_tail_call_that_is_bound_lazily(measure, habits):
    run = measure(*PATCH, "-f", "ends_in_libc", habits, "lazy")
    assert run[:2] == (0, "right\n") and total(run.region)[::2] == (3, "counted")


@pytest.mark.parametrize("room", [1400, 2600, 3800])
def test_growing_stack_keeps_its_page_faults(measure, habits, room):
    """On arm64 a probe may reach a new page first, and then the count is marked."""
    patched, unpatched = (
        total(measure(*PATCH, "--engine", name, "-f", "descend", habits, "deep", room).region)
        for name in ("patch", "ring")
    )
    assert unpatched[1] > 4
    assert patched == unpatched or (MACHINE == "aarch64" and patched[::2] == (1, "approximate"))


@pytest.mark.parametrize(
    "mode",
    [
        "filter",
        *(pytest.param(m, marks=needs_a_clock_to_forbid) for m in ("strict", "raw-strict", "no-clock")),
    ],
)
def test_sandbox_that_comes_later(measure, habits, mode):
    if subprocess.run([habits, mode], capture_output=True).returncode:
        pytest.skip("strict mode cannot be entered under this machine's own filter")
    run = measure(*PATCH, "-f", "work", habits, mode)
    calls, faults, status = total(run.region)
    assert run[:2] == (0, "right\n") and calls >= faults >= 10 and status == "partial"


def test_sandbox_is_declined(launch, start, habits):
    target = start(habits, "sandboxed")
    run = launch(*PATCH, "-f", "work", "-p", target.pid).finish()
    assert run.status == 125 and "seccomp filter" in run.stderr
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_go_is_declined(measure, build):
    run = measure(*PATCH, "-f", "main.main", build("symbols/sleeper.go"))
    assert run.status == 125 and "Go's runtime" in run.stderr


def test_small_address_space_is_left_to_the_program(measure, habits):
    command = "sh", "-c", f"ulimit -v 65536; exec {habits} fill"
    run = measure(*PATCH, "-f", "work", *command)
    assert run.stdout == "right\n" and "ulimit -v" in run.note("not-watched")


@pytest.fixture
def with_300_threads(measure, habits, ordinary_user):
    """Each run is a new user's. A user's processes share one allowance of locked memory, and the kernel may
    not give all of it back until the last has ended."""
    need(ordinary_user, "only root can become another user")

    def with_300_threads(locked):
        options = ordinary_user | {"user": (1 << 24) + 2 * os.getpid() + bool(locked)}
        limit = limited(resource.RLIMIT_MEMLOCK, locked)
        run = measure(*PATCH, "-f", "work", habits, "threads", preexec_fn=limit, **options)
        assert run[:2] == (0, "right\n"), run.stderr
        return run

    return with_300_threads


def test_usual_limit_on_locked_memory_serves_300_threads(with_300_threads):
    run = with_300_threads(8 << 20)
    assert (values(run.region), total(run.region)) == ([20, *[10] * 300], (3020, 3020, "counted"))


def test_threads_that_get_no_locked_memory_make_the_total_partial(with_300_threads):
    allowance = int(Path("/proc/sys/kernel/perf_event_mlock_kb").read_text()) * os.cpu_count()
    need(allowance < 4096, "with so many CPUs, a user has enough without a limit of its own")
    run = with_300_threads(0)
    first, *others = values(run.region)
    assert (first, set(others)) == (20, {10}) and len(others) < 300
    assert total(run.region) == (20 + sum(others), 20 + sum(others), "partial")
    assert "ulimit -l" in run.note("not-watched")
    assert sum(thread["calls"] is None for thread in run.region["threads"]) == 300 - len(others)


@x86_only
def test_handler_finds_a_copied_loop_in_the_programs_own_code(measure, build):
    run = measure(*PATCH, "-f", "spin", build("patching/loop.c", "-O2"), "timed")
    assert (run.status, total(run.region)[0]) == (0, 1)
    assert int(run.stdout) > 50  # The loop's last two instructions are in the stub alone.


@x86_only
def test_thread_in_a_copied_loop_is_brought_back_on_leaving(build, start, attach):
    target = start(build("patching/loop.c", "-O2"))
    before = procfs.mappings(target.pid)
    hwmon = attach(target, *PATCH, "-f", "spin")
    target.tell("go")
    wait_until_it_has_run(target.pid)
    assert total(hwmon.end().region)[0] == 1
    assert_only_stubs_stay(target.pid, before)
    target.process.send_signal(signal.SIGUSR1)
    assert target.finish().status == 0


def test_thread_that_is_mostly_in_probes_leaves_only_stubs_behind(build, start, attach):
    target = start(build("patching/restless.c", "-O2"))
    before = procfs.mappings(target.pid)
    for _ in range(5):
        hwmon = attach(target, *PATCH, "-f", "work")
        wait_until_it_has_run(target.pid)
        assert hwmon.end().status == 0
        assert_only_stubs_stay(target.pid, before)
