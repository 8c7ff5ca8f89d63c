"""Notice threads that work while a region is open, and not otherwise, although they never enter it.

Now and then, it looks at which regions are open and which threads want a CPU. That needs no stop, so it
serves every engine. A thread that is queued for a CPU counts as busy, so load does not change the answer.
"""

import math
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadRow
from hwmon.kernel import procfs
from hwmon.result import Region
from hwmon.session.traced.tasks import Process, Task

_SHORTEST_PAUSE = 0.003
_USUAL_PAUSE = 0.025
_LOOKS_BEFORE_SLOWING = 300
_PAUSE_FOR_COST = 20
_IDLE_LOOKS_BEFORE_SLOWING = 20
_FEW_LOOKS = 4
_LOOKS_TO_JUDGE_ALONE = 10
_HARDLY = 0.1
_CLEARLY_LESS = 0.75
_SIGMAS = 3
_LONGEST_SPIN_NS = 250_000_000
_USUAL_SPIN_SECONDS = 0.15
_HAS_A_POOL = re.compile(r"lib[^/]*(blas|lapack|mkl|blis)[^/]*$")


class Looks:
    """How often a thread was seen, how often it was busy, and the time that the busy looks stand for.

    `starting` are the busy looks outside any region before it first slept. A new pool spins for a while.
    """

    __slots__ = ("busy", "busy_time", "seen", "starting")

    def __init__(self, parts: Collection["Looks"] = ()) -> None:
        self.seen: int = sum(part.seen for part in parts)
        self.busy: int = sum(part.busy for part in parts)
        self.busy_time: float = sum(part.busy_time for part in parts)
        self.starting: int = sum(part.starting for part in parts)

    def add(self, is_busy: bool, pause: float) -> None:
        self.seen += 1
        if is_busy:
            self.busy += 1
            self.busy_time += pause


class PoolWatch:
    def __init__(self, run: RunContext, tasks: Collection[Task], regions: Collection[str]) -> None:
        """Both collections are live views."""
        self._run = run
        self._tasks = tasks
        self._regions = regions
        self._always: defaultdict[ThreadRow, Looks] = defaultdict(Looks)
        self._inside: defaultdict[tuple[ThreadRow, str], Looks] = defaultdict(Looks)
        self._first_look: float | None = None
        self._pause = _USUAL_PAUSE
        self._idle_looks = 0
        """The number of looks since a thread outside the regions was last seen busy."""
        run.poller.after(self._pause, self._tick)

    def _tick(self) -> None:
        began = time.thread_time()
        self._idle_looks += bool(self._first_look)
        for process in {task.process for task in self._tasks if self._is_outsider(task)}:
            if len(process.tasks) > 1 and self._run.gate.on:
                self._first_look = self._first_look or time.monotonic()
                self._look_at(process)
        if self._idle_looks > _IDLE_LOOKS_BEFORE_SLOWING:  # Each look takes a CPU from a busy program.
            self._pause = _USUAL_PAUSE
        elif self._first_look:
            slowing = (time.monotonic() - self._first_look) / _LOOKS_BEFORE_SLOWING
            self._pause = min(max(slowing, _SHORTEST_PAUSE), _USUAL_PAUSE)
        self._pause = max(self._pause, _PAUSE_FOR_COST * (time.thread_time() - began))
        self._run.poller.after(self._pause, self._tick)

    def _is_outsider(self, task: Task) -> bool:
        row = task.row
        return bool(row and task.watched and not all(_has_entered(row, name) for name in self._regions))

    def _look_at(self, process: Process) -> None:
        rows = {task: task.row for task in process.tasks if task.row}
        for task in rows:
            if task.watched:
                task.watched.drain()
        now_open = {name for row in rows.values() for name, t in row.tallies.items() if name and t.opened}
        for task, row in rows.items():
            state = procfs.stat(task.tracee.tid)[:1] if self._is_outsider(task) else []
            if state in ([b"R"], [b"S"], [b"D"]):  # One that hwmon has stopped might be either.
                for looks in (self._always[row], *(self._inside[row, name] for name in now_open)):
                    looks.add(state == [b"R"], self._pause)
                if state == [b"R"]:
                    self._idle_looks = 0
                always = self._always[row]
                age = time.monotonic_ns() - row.began
                if always.starting == always.busy - 1 == always.seen - 1 and age < _LONGEST_SPIN_NS:
                    always.starting += not now_open

    def add_to(self, region: Region, rows: Sequence[ThreadRow]) -> Region:
        """Give the region the CPU time that other threads seem to have spent for it.

        The rows must be closed.
        """
        name = region.name or ""
        callers = {row.pid for row in rows if _has_entered(row, name)}
        others = [row for row in rows if row.pid in callers and not _has_entered(row, name)]
        if not others:
            return region
        return region._replace(handed_off_ns=tuple(self._time_for(region, others)))

    def _time_for(self, region: Region, others: Sequence[ThreadRow]) -> Iterator[int]:
        """Short-lived threads, such as those of std::async, are judged together."""
        name = region.name or ""
        has_pool = any(_HAS_A_POOL.search(site.object) for site in region.sites)
        groups: defaultdict[ThreadRow | None, list[ThreadRow]] = defaultdict(list)
        for row in others:
            groups[row if self._always[row].seen >= _LOOKS_TO_JUDGE_ALONE else None].append(row)
        for group in groups.values():
            always = Looks([self._always[row] for row in group])
            inside = Looks([looks for row in group if (looks := self._inside.get((row, name)))])
            if works_for_region(inside, always) or (has_pool and _is_busy_throughout(inside, always)):
                share = inside.busy_time / always.busy_time
                yield from (round(share * row.cpu_ns) for row in group if row.cpu_ns)


def _has_entered(row: ThreadRow, name: str) -> bool:
    tally = row.tallies.get(name)
    return bool(tally and (tally.calls or tally.inside))


def _is_busy_throughout(inside: Looks, always: Looks) -> bool:
    """In a short run a BLAS's threads may never get to sleep, but they are busier than one spin explains."""
    return (
        inside.busy >= max(_FEW_LOOKS, (1 - _HARDLY) * inside.seen) and always.busy_time > _USUAL_SPIN_SECONDS
    )


def works_for_region(inside: Looks, always: Looks) -> bool:
    """Pools spin before they sleep, so it is enough to be clearly less busy outside."""
    seen_outside = always.seen - inside.seen
    busy_outside = always.busy - inside.busy
    if inside.busy < _FEW_LOOKS:
        return False
    if seen_outside <= _HARDLY * inside.seen:  # It hardly exists otherwise.
        return True
    seen_outside = seen_outside - always.starting
    busy_outside = busy_outside - always.starting
    if seen_outside - busy_outside < 2:
        return False
    rate_inside = inside.busy / inside.seen
    rate_outside = busy_outside / seen_outside
    rate = (inside.busy + busy_outside) / (inside.seen + seen_outside)
    chance = math.sqrt(rate * (1 - rate) * (1 / inside.seen + 1 / seen_outside))
    return rate_outside < _CLEARLY_LESS * rate_inside and rate_inside - rate_outside > _SIGMAS * chance
