"""A borrowed thread goes back to its own work, at whichever step its tracer is killed."""

import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

import pytest

from hwmon.kernel import procfs, ptrace
from hwmon.kernel.arch import arch, recovery
from hwmon.kernel.borrow.routine import Routine
from hwmon.kernel.borrow.task import GETPID
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ptrace import StopKind, StopQueue, Tracee
from tests.safety.tracing import in_a_tracer, next_stop, stop
from tests.support import Background, file_code, need, start_program, status_field, wait_until

CHANGES = {
    ptrace.PTRACE_CONT,
    ptrace.PTRACE_SYSCALL,
    ptrace.PTRACE_INTERRUPT,
    ptrace.PTRACE_SETREGSET,
    ptrace.PTRACE_SETSIGMASK,
    ptrace.PTRACE_POKETEXT,
    ptrace.PTRACE_POKEUSER,
}


class Target(Background):
    def __init__(self, program, way, *arguments):
        super().__init__(start_program(program, way, *arguments))
        self.combine, self.with_helper, self.gate = (int(at, 16) for at in self.expect("ready").split()[1:])
        self.expect("ready")
        self.way = way
        if way != "computes":
            wait_until(lambda: status_field(self.pid, "State") == "S", "it waits")

    def check(self, step=None):
        if self.way in ("reads", "polls", "computes"):
            with contextlib.suppress(BrokenPipeError):
                self.tell()
        assert self.finish()[:2] == (0, "right\n"), step


@pytest.fixture
def begin(build, started):
    def begin(*arguments):
        return started(Target(build("safety/borrowed.c"), *arguments))

    return begin


def die_at(step):
    """Kill this process before or after one of its changes to a target, whichever is that step."""
    steps = itertools.count()

    def take_step():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def counted(function, changes):
        def wrapper(*arguments):
            if changes(*arguments):
                take_step()
            result = function(*arguments)
            if changes(*arguments) and arguments[1] in (ptrace.PTRACE_CONT, ptrace.PTRACE_SYSCALL):
                take_step()  # While the thread runs. The next step finds it stopped again.
            return result

        return wrapper

    Tracee.request = counted(Tracee.request, lambda _, request, *rest: request in CHANGES)
    os.pwrite = counted(os.pwrite, lambda *_: True)


def editor_of(tracee):
    editor = Editor(tracee.tid, launched=True)
    editor.must_survive_us = True
    return editor


def make_calls(target, step=None):
    tracee = stop(target)
    die_at(step)
    with editor_of(tracee).borrow(tracee) as task:
        if target.process.args[-1] == "signalled":
            os.kill(target.pid, signal.SIGUSR1)
        assert task.call(target.combine, 1, 2, 3) == 321
        assert task.syscall(GETPID) == target.pid


def vdso(pid):
    (mapping,) = (mapping for mapping in procfs.mappings(pid) if mapping.path == "[vdso]")
    with contextlib.closing(procfs.Memory(pid)) as memory:
        return memory.read(mapping.start, mapping.end - mapping.start)


@pytest.mark.parametrize("way", ["reads", "polls", "computes", "sleeps"])
def test_tracer_is_killed_at_each_step(begin, way):
    sleepers = []
    for step in itertools.count():
        target = begin(way, "3")
        was_killed = in_a_tracer(make_calls, target, step)
        if way == "sleeps":  # They all sleep at once.
            sleepers.append(target)
        else:
            target.check(step)
        if not was_killed:
            break
    assert step > 15
    for step, target in enumerate(sleepers):
        target.check(step)


@pytest.mark.parametrize("step", [8, 12, None])
@pytest.mark.parametrize("way", ["reads", "computes"])
def test_signal_that_comes_meanwhile_is_handled_once(begin, way, step):
    target = begin(way, "signalled")
    assert in_a_tracer(make_calls, target, step) == (step is not None)
    target.check()


@pytest.mark.parametrize("step", [12, None], ids=["killed", "spared"])
def test_sleep_goes_on_and_does_not_begin_again(begin, step):
    target = begin("sleeps", "4", "5.6")
    start = time.monotonic()
    wait_until(lambda: time.monotonic() - start > 2, "half of the sleep is over")
    in_a_tracer(make_calls, target, step)
    target.check()


@pytest.mark.parametrize("way", ["execs", "forks", "spawns"])
def test_tracer_is_killed_at_a_first_stop(begin, way):
    def borrow_the_newcomer(target, step):
        parent = stop(target)
        parent.resume()
        target.tell()
        wanted = StopKind.EXECUTED if way == "execs" else StopKind.PAUSED
        tid = next(tid for tid, found in iter(next_stop, None) if found.kind is wanted)
        tracee = Tracee(tid, StopQueue())
        die_at(step)
        with editor_of(tracee).borrow(tracee) as task:
            assert task.syscall(GETPID) == (tid if way == "forks" else target.pid)

    for step in itertools.count():
        was_killed = in_a_tracer(borrow_the_newcomer, target := begin(way), step)
        target.check(step)
        if not was_killed:
            break
    assert step > 10


@pytest.mark.parametrize("is_killed", [False, True], ids=["spared", "killed"])
def test_call_in_two_halves(begin, is_killed):
    def open_gate():
        with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
            wait_until(lambda: os.pread(memory.fileno(), 1, target.gate) == b"\1", "the helper runs")
            os.pwrite(memory.fileno(), b"\2", target.gate)

    def call():
        tracee = stop(target)
        with editor_of(tracee).borrow(tracee) as task:
            task.start_call(target.with_helper, 77)
            if is_killed:
                os.kill(os.getpid(), signal.SIGKILL)
            open_gate()
            assert task.finish_call() == 77

    target = begin("reads")
    assert in_a_tracer(call) == is_killed
    if is_killed:
        open_gate()
    target.check()


def test_code_is_as_before(begin):
    target = begin("reads")
    before = vdso(target.pid), file_code(target.pid)
    in_a_tracer(make_calls, target)
    assert (vdso(target.pid), file_code(target.pid)) == before
    target.check()


def test_routine_goes_behind_a_files_code_if_the_vdso_is_full(begin):
    def fill_vdso_and_call(step):
        (mapping,) = (mapping for mapping in procfs.mappings(target.pid) if mapping.path == "[vdso]")
        with Path(f"/proc/{target.pid}/mem").open("r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), b"used", mapping.end - 4)
        make_calls(target, step)

    target = begin("computes")
    before = file_code(target.pid)
    in_a_tracer(fill_vdso_and_call, None)
    assert file_code(target.pid) == before
    assert in_a_tracer(fill_vdso_and_call, 8)
    assert file_code(target.pid)[0].endswith(recovery.ROUTINE)
    target.check()


def test_without_room_a_call_is_made_unless_it_must_survive(begin):
    def call():
        Routine.find_room = lambda *_: None
        editor = editor_of(tracee := stop(target))
        with pytest.raises(DeclinedError, match="being killed"):
            editor.call(tracee, target.combine, 1, 2, 3)
        editor.must_survive_us = False
        with editor.borrow(tracee) as task:
            assert task.call(target.combine, 1, 2, 3) == 321
            assert task.syscall(GETPID) == target.pid
        assert editor.call(tracee, target.combine, 4, 5, 6) == 654

    target = begin("computes")
    in_a_tracer(call)
    target.check()


def test_call_that_crashes_is_undone(begin):
    def call():
        editor = editor_of(tracee := stop(target))
        with pytest.raises(DeclinedError, match="crashed"):
            editor.call(tracee, target.gate)

    target = begin("computes")
    in_a_tracer(call)
    target.check()


@pytest.mark.hardware("x86-64")
def test_restartable_sequence_is_aborted_as_after_any_stop(build, started):
    def borrow_inside():
        tracee = stop(target)
        while not begins <= tracee.registers()[arch.PC] < ends:
            tracee.detach()
            tracee = stop(target)
        with editor_of(tracee).borrow(tracee) as task:
            task.syscall(GETPID)
        tracee.poke(interrupted, b"\1" + tracee.peek(interrupted)[1:])

    need(Path("/usr/include/x86_64-linux-gnu/sys/rseq.h").exists(), "the program needs glibc 2.35")
    target = started(Background(start_program(build("safety/in_sequence.c"))))
    size, interrupted, begins, ends = (int(word, 0) for word in target.expect("ready").split()[1:])
    if not size:
        pytest.skip("this kernel has no restartable sequences")
    in_a_tracer(borrow_inside)
    assert target.finish()[:2] == (0, "ready\naborted\n")
