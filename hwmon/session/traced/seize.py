"""Become the tracer of a process, or say why that is refused."""

import contextlib
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator

from hwmon.errors import CannotMeasureError
from hwmon.kernel import editor, procfs, ptrace
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Stop, StopKind, StopQueue, Tracee

_PATIENCE = 1.0
"""Seconds that stopped threads wait for one in an uninterruptible sleep."""
_POLL_SECONDS = 0.005
_RETRIES = 5
"""The kernel also refuses a leader that an exec replaces at that instant."""


def process_of(tid: int) -> int:
    pid = procfs.lineage(tid).pid
    if not pid:
        raise CannotMeasureError(f"There is no process {tid}. Find the PID with pgrep or ps.")
    if procfs.has_exited(pid):
        raise already_exited(tid)
    return pid


def already_exited(pid: int) -> CannotMeasureError:
    return CannotMeasureError(f"Process {pid} has already exited. Attach to one that is running.")


def explain_refusal(tid: int, launched: bool, without: str = "") -> CannotMeasureError:
    """`without` is how to do without a tracer, if not in the usual way."""
    tracer = int(procfs.status(tid).get("TracerPid", 0))
    owners = procfs.ids(tid, "Uid")
    scope = procfs.yama_scope()
    without = without or (
        "add --aggregate-results and drop any trigger"
        if launched
        else "drop the trigger and --follow options"
    )
    if tracer:
        cause = f"it is already traced by {procfs.comm(tracer)} (PID {tracer}). End that tracer"
    elif os.geteuid() != 0 and owners - {os.geteuid()}:
        return CannotMeasureError(
            f"Process {tid} belongs to another user (uid {max(owners - {os.geteuid()})}). "
            "Run hwmon as that user, or with sudo."
        )
    elif scope == 3:
        cause = "Yama's kernel.yama.ptrace_scope is 3, which holds until a reboot. Boot with a lower value"
    elif scope > launched and os.geteuid() != 0:
        cause = f"Yama's kernel.yama.ptrace_scope is {scope}. Set it to {int(launched)} with sysctl"
        cause += ", let hwmon start the program" if scope == 1 else ""
    elif procfs.status(os.getpid()).get("Seccomp", "0") != "0":
        cause = "a seccomp filter, such as a container's, forbids ptrace. Start it with --cap-add SYS_PTRACE"
    else:
        cause = "it is a kernel thread, is not dumpable, or is protected by a security module. Try sudo"
    return CannotMeasureError(
        f"cannot trace {'the command' if launched else f'process {tid}'}: {cause}, or {without}."
    )


def seize_all(pid: int, seized: dict[int, Tracee], queue: StopQueue) -> None:
    """Seize and stop every thread, adding each to `seized`. Their stops are left in the queue.

    A thread that was inside clone when we seized it may have an untraced child, and one inside execve
    ends all the others, so the list is final only when all are stopped.
    """
    stops: dict[int, Stop] = {}
    skipped: set[int] = set()
    refusals: Counter[int] = Counter()
    deadline = time.monotonic() + _PATIENCE

    def is_new(tid: int) -> bool:
        if tid == pid and not procfs.is_dead(pid):  # This id passes to any thread that calls exec.
            return not (pid in seized and _is_ours(pid))
        return tid not in seized and tid not in skipped

    def may_yet_appear() -> bool:
        return not (seized or procfs.has_exited(pid)) and time.monotonic() < deadline

    try:
        while (new := list(filter(is_new, procfs.tasks(pid)))) or may_yet_appear():
            with _reaping(stops):
                for tid in new:
                    tracee = Tracee(tid, queue)
                    if _seize(tracee, pid):
                        seized[tid] = tracee
                        arch.interrupt(tracee)
                    elif procfs.is_dead(tid) or _is_ours(tid):  # It was born to a thread that we trace.
                        skipped.add(tid)
                    else:
                        refusals[tid] += 1
                        if refusals[tid] > _RETRIES:
                            raise explain_refusal(tid, launched=False)
            _wait_for_stops(pid, seized, stops, queue)
    finally:
        queue.postponed.extend(stops.items())
        _keep_calls_whole(seized, stops)


def _keep_calls_whole(seized: dict[int, Tracee], stops: dict[int, Stop]) -> None:
    """Before anything looks at a thread: an earlier hwmon may have left it making the rest of a call."""
    for tid, stop in stops.items():
        if tid in seized and stop.kind in (StopKind.PAUSED, StopKind.SIGNAL, StopKind.JOB_CONTROL):
            with contextlib.suppress(ProcessLookupError):
                editor.keep_call_whole(seized[tid])


def _is_ours(tid: int) -> bool:
    return procfs.lineage(tid).tracer == os.getpid() and not procfs.is_dead(tid)


def _seize(tracee: Tracee, pid: int) -> bool:
    try:
        tracee.seize(stop_at_exit=False)
    except (PermissionError, ProcessLookupError):
        return tracee.tid == pid and _is_ours(pid)  # Seized under the id that it had before its exec.
    return True


@contextlib.contextmanager
def _reaping(stops: dict[int, Stop]) -> Iterator[None]:
    """ptrace_attach waits for an exec, and de_thread for us to reap the threads that the exec has killed.

    For the same reason those threads must not stop at their exit.
    """

    def reap() -> None:
        while not done.wait(_POLL_SECONDS):
            stops.update(iter(ptrace.collect, None))

    done = threading.Event()
    reaper = threading.Thread(target=reap)
    reaper.start()
    try:
        yield
    finally:
        done.set()
        reaper.join()


def _wait_for_stops(pid: int, seized: dict[int, Tracee], stops: dict[int, Stop], queue: StopQueue) -> None:
    """Threads that have ended meanwhile leave `seized`."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        stops.update(iter(ptrace.collect, None))
        if pid in stops and stops[pid].kind is StopKind.EXECUTED:  # Start over, with the new program.
            seized.clear()
            seized[pid] = leader = Tracee(pid, queue)
            leader.interrupt()
            with contextlib.suppress(ProcessLookupError):
                leader.resume()
            del stops[pid]
        running = [tid for tid, tracee in seized.items() if not (tid in stops and tracee.is_stopped())]
        for tid in running:
            stops.pop(tid, None)
            if not _is_ours(tid):
                del seized[tid]
                if pid in seized and not seized[pid].is_stopped():  # It may be this thread, after an exec.
                    arch.interrupt(seized[pid])
        if not running or time.monotonic() > deadline:
            return
        signal.sigtimedwait([signal.SIGCHLD], _POLL_SECONDS)
