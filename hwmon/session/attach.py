"""Attach to the processes that were named and, if asked, to the descendants that they have already."""

import errno
import gc
import os
from collections import deque
from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadTable
from hwmon.errors import CannotMeasureError
from hwmon.events.diagnosis.open_errors import explain_open_error
from hwmon.kernel import perf, procfs
from hwmon.phrases import listed
from hwmon.session.traced import seize


class Follower(Protocol):
    def look_ahead(self, pid: int) -> None:
        """Do for one process what can be done while all still run freely."""

    def begin_attaching(self, pids: Collection[int]) -> None: ...

    def attach(self, tid: int, is_named: bool) -> None: ...

    def has_inherited(self, pid: int) -> bool:
        """Whether a process that was born as we attached to its parent must be left as it is."""

    def end_attaching(self) -> None: ...


class _Birth(NamedTuple):
    parent: int
    time: int


class Ancestry:
    """Who is whose child. hwmon's own two processes are nobody's, even under `-p $$`."""

    def __init__(self) -> None:
        self._births: dict[int, _Birth | None] = {}
        self._ours = {os.getpid(), os.getppid()}

    def children(self, parents: Collection[int]) -> list[int]:
        """Oldest first. Each call reads only the processes that are new."""
        self._births = {pid: self._births.get(pid) or _birth(pid) for pid in procfs.processes()}
        found = [(born.time, pid) for pid, born in self._births.items() if born and born.parent in parents]
        return [pid for _, pid in sorted(found) if pid not in self._ours and not _is_ending(pid)]

    def descendants(self, parents: Collection[int]) -> list[int]:
        found = dict.fromkeys(parents)
        while new := [pid for pid in self.children(found) if pid not in found]:
            found |= dict.fromkeys(new)
        return [pid for pid in found if pid not in parents]

    def is_unchanged(self, pid: int) -> bool:
        """The number of one that has ended may be another process's by now."""
        then = self._births.get(pid)
        now = _birth(pid)
        return bool(then and now and then.time == now.time)


def _birth(pid: int) -> _Birth | None:
    fields = procfs.stat(pid)
    return _Birth(int(fields[procfs.STAT_PARENT]), int(fields[procfs.STAT_START_TIME])) if fields else None


def _is_ending(pid: int) -> bool:
    """A process gives up its memory, and so its command line, some time before it is a zombie."""
    return procfs.has_exited(pid) or not (procfs.command_line(pid) or "VmSize" in procfs.status(pid))


class Attachment:
    """`named` maps each process to the id that it was named by, which may be a thread's."""

    def __init__(self, run: RunContext, table: ThreadTable, follower: Follower) -> None:
        self._run = run
        self._table = table
        self._follower = follower
        self.named: dict[int, int] = {}
        for tid in run.plan.pids:
            self.named.setdefault(seize.process_of(tid), tid)
        self._ancestry = Ancestry()
        self._left_out: set[int] = set()

    def prepare(self) -> None:
        descendants = self._ancestry.descendants(self.named)
        if not self._run.plan.children:
            self._note_children(descendants)
            descendants = []
        self._queue = deque([*self.named, *descendants])
        for pid in self._queue:
            try:
                self._follower.look_ahead(pid)
            except CannotMeasureError as error:
                self._leave_out(pid, error)
        self._follower.begin_attaching(self._queue)
        gc.freeze()  # A pass over all that has been read would otherwise fall into the target's standstill.

    def attach(self) -> None:
        """One after another, so that a process stands still only for its own turn."""
        known = set(self._queue)
        poller = self._run.poller
        while self._queue and not poller.stopped:
            pid = self._queue.popleft()
            older = self._children(pid)
            if pid in self.named or (pid not in self._left_out and self._ancestry.is_unchanged(pid)):
                self._attach(pid)
            newer = [c for c in self._children(pid) if c not in older and c not in known]
            missed = [child for child in newer if not self._follower.has_inherited(child)]
            self._queue += (child for child in (*older, *missed) if child not in known)
            known.update(older, missed)
            if self._queue:
                poller.run_once(wait=0)
        if self._queue:
            cause = f"The run ended before hwmon had attached to {listed(map(str, self._queue))}."
            self._table.mark_incomplete("process-not-counted", cause)
        self._follower.end_attaching()

    def _children(self, pid: int) -> list[int]:
        return self._ancestry.children([pid]) if self._run.plan.children else []

    def _attach(self, pid: int) -> None:
        try:
            self._follower.attach(self.named.get(pid, pid), is_named=pid in self.named)
        except perf.OpenError as error:
            if error.errno not in (errno.EACCES, errno.EPERM):
                raise
            self._leave_out(pid, explain_open_error(error))
        except CannotMeasureError as error:
            self._leave_out(pid, error)
        except ProcessLookupError:
            self._leave_out(pid, seize.already_exited(pid))

    def _leave_out(self, pid: int, error: Exception) -> None:
        """One that was named must be counted. A descendant that cannot be makes the total partial."""
        if pid in self.named:
            raise error from None
        self._left_out.add(pid)
        if not _is_ending(pid):
            message = f"{procfs.comm(pid)} (PID {pid}) is not counted: {error}"
            self._table.mark_incomplete("process-not-counted", message)

    def _note_children(self, descendants: Iterable[int]) -> None:
        if names := [f"{pid} {procfs.comm(pid)}" for pid in descendants]:
            what = "child process was" if len(names) == 1 else "child processes were"
            self._run.log.note(
                "children-left-out",
                f"{len(names)} {what} already running, and not counted: {listed(names)}. "
                "Add --children to count those too.",
            )
