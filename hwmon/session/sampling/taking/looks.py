"""Look at the threads that are not on a CPU. /proc tells where one sleeps, without stopping or waking it."""

import os
import random
import time

from hwmon.kernel import procfs
from hwmon.session.sampling.taking.events import Rings
from hwmon.session.sampling.taking.reasons import is_stopped, reason_for
from hwmon.session.sampling.taking.short_turns import ask_for_short_turns
from hwmon.session.sampling.taking.stacks import LiveStack, stack_of, walk_sleeper
from hwmon.session.sampling.taking.tasks import SampledThread, Tasks
from hwmon.session.sampling.taking.teams import is_worker_between_bodies
from hwmon.session.sampling.taking.thread import ASLEEP, Sleep

_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.03
_PAUSE_PER_COST = 100
"""So looking takes a hundredth of a CPU, until that would make it too rare."""
_SLOWING = 1.1
_MOST_IN_A_ROUND = 256
_QUEUE_READ_NS = 50_000_000


class SleeperLooks:
    """`is_refused` is set once the kernel has not let us see a thread's system call."""

    def __init__(self, tasks: Tasks, rings: Rings, is_gated: bool) -> None:
        self._tasks = tasks
        self._rings = rings
        self._is_gated = is_gated
        self._pause = _SHORTEST_PAUSE
        self._cost = 0.0
        self._looked_at = 0
        self._between_bodies: set[SampledThread] = set()
        self.is_refused = False

    def next_pause(self) -> float:
        """Seconds until the next round. They vary, so as not to keep step with a program's own timers."""
        return self._pause * random.uniform(0.5, 1.5)

    def look(self, most: int = _MOST_IN_A_ROUND) -> None:
        """Make one round, once the records have been read. A sleep costs nothing after its first look."""
        began = time.thread_time()
        active = self._tasks.active
        due = list(active) if len(active) <= most else random.sample(list(active), most)
        interval_ns = round(1e9 * self._pause * max(len(active) / most, 1))
        times = (self._tasks.threads[tid].time for tid in due)
        has_slept = any(each.slept_at > self._looked_at for each in times)
        self._looked_at = self._tasks.heard_until
        for tid in due:
            if not self._look_at(self._tasks.threads[tid], interval_ns):
                active.remove(tid)
        self._move_waiting_workers()
        cost = time.thread_time() - began
        self._cost += (cost - self._cost) / 8
        if has_slept or active:
            self._pause = min(max(_PAUSE_PER_COST * self._cost, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        else:  # Each time that hwmon wakes, it may take a CPU from the target.
            self._pause = min(self._pause * _SLOWING, _LONGEST_PAUSE)

    def _look_at(self, thread: SampledThread, interval_ns: int) -> bool:
        """Returns whether the thread is worth another look, even if it is not switched before then."""
        tid = thread.account.tid
        times = thread.time
        self._read_queue(thread)
        if thread.kernel and thread.kernel.has_looked:
            if times.state != ASLEEP:
                times.advance(self._tasks.heard_until, times.state)
            thread.kernel.confirm(times.state_when_asked)
        if times.seen and times.state == ASLEEP:
            return False
        try:
            fd = os.open(f"/proc/{thread.account.pid}/task/{tid}/syscall", os.O_RDONLY)
            try:
                return self._look_into(fd, thread, interval_ns)
            finally:
                os.close(fd)
        except PermissionError:
            self.is_refused |= not procfs.is_dead(tid)
        except (FileNotFoundError, ProcessLookupError):
            pass
        return False

    def _look_into(self, fd: int, thread: SampledThread, interval_ns: int) -> bool:
        code = thread.process.code
        text = os.pread(fd, 256, 0)
        code.begin_walk(thread.account.tid, time.monotonic_ns())
        if text.startswith(b"running"):
            if not (thread.kernel and thread.kernel.is_worth_a_look):
                return thread.time.state == ASLEEP
            ask_for_short_turns()
            thread.kernel.look(code)
            thread.time.ask(self._rings.now())
            return True
        number, *arguments, sp, pc = (int(word, 0) for word in text.split())
        if not sp:  # It is exiting.
            return False
        when = self._rings.now()
        walk = walk_sleeper(code, pc, sp, is_in_a_call=number >= 0, live=LiveStack(code))
        if not walk.is_whole and pc not in thread.unwalkable_at:
            thread.unwalkable_at.add(pc)  # It may be in a library that is newer than the records so far.
            return True
        stack = stack_of(walk)
        if not walk.is_whole and os.pread(fd, 256, 0) != text:  # It woke while its stack was being read.
            return True
        sleep = Sleep(stack, "other" if is_stopped(code.tid, number) else reason_for(number, arguments))
        placed = thread.placed(stack, when)
        thread.time.saw(sleep._replace(stack=placed), when, interval_ns)
        thread.between_bodies = sleep if thread.process.teams and is_worker_between_bodies(stack) else None
        if thread.between_bodies:
            self._between_bodies.add(thread)
        if thread.kernel and walk.is_whole and number >= 0:
            thread.kernel.learn(placed, walk, is_asleep=True)
        return False

    def _read_queue(self, thread: SampledThread) -> None:
        """A sleep ends only when the thread has a CPU again. The scheduler knows how long that took."""
        times = thread.time
        if times.sleeps and not self._is_gated and times.since > thread.queue_read_at + _QUEUE_READ_NS:
            thread.queue_read_at = times.since
            if queued := procfs.queued_ns(thread.account.tid):
                times.waking_ns = max(queued - thread.queued_before - times.ready_ns, 0)

    def _move_waiting_workers(self) -> None:
        """One sleep may begin at a region's barrier, and go on through the serial code after it."""
        now = self._tasks.heard_until
        for thread in list(self._between_bodies):
            sleep = thread.between_bodies
            times = thread.time
            if not (sleep and times.seen and thread.account.tid in self._tasks.threads):
                self._between_bodies.remove(thread)
            elif times.state == ASLEEP and (stack := thread.placed(sleep.stack, now)) != times.seen.stack:
                times.advance(now, ASLEEP)
                times.saw(sleep._replace(stack=stack), times.since, 0)
