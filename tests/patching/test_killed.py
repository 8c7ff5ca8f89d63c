"""Under default settings the target runs on, at whatever moment all of hwmon is killed."""

import os
import random
import signal
from collections import Counter

import pytest

from hwmon.kernel import procfs, ptrace
from hwmon.triggers.patch.runtime.shared_memory import FILE_NAME
from tests.patching.killed_hwmon import kill_at
from tests.support import (
    Background,
    calling,
    file_code,
    start_hwmon,
    status_field,
    total,
    wait_until,
    wait_until_untraced,
)

ROUNDS = int(os.environ.get("HWMON_PATCH_ROUNDS", "30"))
SEED = int(os.environ.get("HWMON_PATCH_SEED", "0"))
FUNCTIONS = "-f", "on_request,work,through,cramped", "-e", "page-faults"
STEPS = "request", "pwrite", "sendmsg"
FIRST_DEBUG_REGISTER = 848


def would_trap(step):
    """A single step, or a write to one of x86-64's debug registers."""
    _, request, address = step.split()
    is_debug_register = int(request) == ptrace.PTRACE_POKEUSER and int(address) >= FIRST_DEBUG_REGISTER
    return is_debug_register or int(request) == ptrace.PTRACE_SINGLESTEP


@pytest.fixture
def doomed(started, scratch):
    """doomed("pwrite", 7, ...) starts an hwmon that is killed before its seventh write."""

    def doomed(kind, number, *arguments):
        change = calling(kill_at, kind, number, scratch / "steps")
        return started(Background(start_hwmon("-o", os.devnull, *arguments, change=change)))

    doomed.steps = lambda: (scratch / "steps").read_text().splitlines()
    return doomed


def moments(steps, generator):
    """The kinds in turn, each at a random one of its steps."""
    counts = Counter(step.split()[0] for step in steps)
    while True:
        yield from ((kind, generator.randint(1, counts[kind])) for kind in STEPS)


def belongings(pid):
    mappings = procfs.mappings(pid)
    return {
        "mappings": len(mappings),
        "address space": sum(mapping.end - mapping.start for mapping in mappings),
        "descriptors": sorted(os.listdir(f"/proc/{pid}/fd")),
        "threads": sorted(procfs.tasks(pid)),
    }


def is_empty_or_stubs(pid, mapping):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        data = os.pread(memory.fileno(), mapping.end - mapping.start, mapping.start)
    return b"hwmstubs" in data or not any(data)


def check(target, calls=0):
    target.tell(calls)
    assert target.expect("") == "right"


def kill_all(hwmon, pid):
    guardian = int(status_field(pid, "TracerPid"))
    assert procfs.lineage(guardian).ppid == hwmon.pid
    hwmon.process.send_signal(signal.SIGSTOP)
    os.kill(guardian, signal.SIGKILL)
    hwmon.process.kill()


@pytest.mark.stress
@pytest.mark.timeout(0)
def test_rounds_of_attach_patch_and_leave(build, start, attach, doomed):
    target, generator = start(build("patching/nonstop.c", "-O2")), random.Random(SEED)
    check(target)
    code, at_first = file_code(target.pid), belongings(target.pid)
    starts_at_first = {mapping.start for mapping in procfs.mappings(target.pid)}
    resident = int(status_field(target.pid, "RssAnon"))
    briefly = *FUNCTIONS, "-p", target.pid, "-t", 0.02
    assert doomed("none", 0, *briefly).finish().status in (0, 125)  # on_request() is not called.
    assert not any(map(would_trap, doomed.steps()))
    upcoming, killed = moments(doomed.steps(), generator), 0

    def counted_round():
        hwmon, calls = attach(target, *FUNCTIONS), generator.randint(1, 50)
        check(target, calls)
        run = hwmon.end()
        requested = run.report["regions"][0]
        assert (run.status, *total(requested)[:2]) == (0, calls, calls), run.report["notes"]
        assert total(requested)[2] == "counted", run.report["notes"]
        assert {region["engine"] for region in run.report["regions"]} == {"patch"}, run.report["notes"]
        assert all(total(region)[0] for region in run.report["regions"])
        assert file_code(target.pid) == code

    for number in range(ROUNDS):
        if number % 3:
            counted_round()
            continue
        if number % 12 == 9:
            hwmon = attach(target, *FUNCTIONS)
            check(target)
            kill_all(hwmon, target.pid)
        else:
            hwmon = doomed(*next(upcoming), *briefly)
        killed += hwmon.finish().status == -signal.SIGKILL
        wait_until_untraced(target.pid)
        check(target)
    assert killed > ROUNDS / 10  # A round may take fewer steps than the first did.

    # The memory of a probe that is still at work stays mapped, until a later hwmon finds it unused.
    def is_cleared():
        doomed("none", 0, "-f", "on_request", "--engine", "ring", *briefly[-4:]).finish()
        return not any(mapping.path == FILE_NAME for mapping in procfs.mappings(target.pid))

    wait_until(is_cleared, "hwmon's memory is gone")
    print(
        f"{killed} of {ROUNDS} killed",
        at_first,
        belongings(target.pid),
        status_field(target.pid, "RssAnon"),
    )
    at_last = belongings(target.pid)
    assert (at_last["descriptors"], at_last["threads"]) == (at_first["descriptors"], at_first["threads"])
    # Stubs stay. Memory that was mapped just before a kill has no mark, and stays too, but is empty.
    left = [mapping for mapping in procfs.mappings(target.pid) if mapping.start not in starts_at_first]
    assert len(left) <= 2 + 3 * killed
    assert all(not mapping.path and is_empty_or_stubs(target.pid, mapping) for mapping in left), left
    # After a kill in the middle of writing stubs, each later hwmon adds its own, which take 1.2 KiB here.
    assert int(status_field(target.pid, "RssAnon")) < resident + 512 + 2 * ROUNDS
    assert target.finish()[:2] == (0, "")


@pytest.mark.stress
@pytest.mark.timeout(0)
def test_launched_command_outlasts_hwmon(build, doomed):
    """It loads, starts threads and children, and uses dlopen. It keeps hwmon's pipes open until it ends."""
    arguments = "-f", "work,cosh", build("safety/everything.c")
    assert doomed("none", 0, *arguments).finish().stdout == "ready\nright\n"
    assert not any(map(would_trap, doomed.steps()))
    upcoming, killed = moments(doomed.steps(), random.Random(SEED)), 0
    for _ in range(ROUNDS):
        run = doomed(*(moment := next(upcoming)), *arguments).finish()
        has_started = f"request {ptrace.PTRACE_CONT} 0" in doomed.steps()
        assert run.stdout == "ready\nright\n" or not (has_started or run.stdout), (moment, run)
        killed += run.status == -signal.SIGKILL
    assert killed > ROUNDS / 4


@pytest.mark.hardware("x86-64")  # Only x86-64 has short jumps.
def test_nonstop_program_gets_jumps_of_both_sizes_and_no_trap(build, start, attach):
    target = start(build("patching/nonstop.c", "-O2"))
    before = b"".join(file_code(target.pid))
    hwmon = attach(target, *FUNCTIONS)
    check(target, 1)
    after = b"".join(file_code(target.pid))
    changed = {at for at, (old, new) in enumerate(zip(before, after, strict=True)) if old != new}
    # A byte of a jump's distance may happen to be unchanged.
    starts = (at for at in changed if changed.isdisjoint(range(at - 4, at)))
    assert {after[at] for at in starts} == {0xE9, 0xEB}
    assert hwmon.end().status == 0
