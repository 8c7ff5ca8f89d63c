"""Find where a traced thread sleeps. /proc tells, without stopping or waking it."""

import os
import time
from collections.abc import Collection
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hwmon.kernel.libc import PAGE_SIZE
from hwmon.session.sampling.taking.process_code import ProcessCode
from hwmon.session.sampling.taking.reasons import CALLS, is_stopped, reason_for
from hwmon.session.sampling.taking.stacks import (
    LiveStack,
    shortened_if_many,
    stack_of,
    walk_sample,
    walk_sleeper,
)
from hwmon.session.traced.tasks import Task
from hwmon.session.waiting.futexes import futex_in
from hwmon.symbols.binary import Binary
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.unwinding.places import Stack
from hwmon.triggers.program import Program

_MAPS_LAST_NS = 1_000_000_000
_MAPS_AGAIN_NS = 20_000_000
_MOST_FUTEXES = 8192
"""Half of them are kept for those that are known to be locks."""
_MOST_READ_AT_ONCE = 128 << 10


class LockPlace(NamedTuple):
    """`binary` is the file whose data it is in, if any, and `in_file` its address there."""

    pid: int
    address: int
    owner_at: int
    binary: Binary | None
    in_file: int


class SleepPlace(NamedTuple):
    """`reason` is a field of `WallSplit`, or FUTEX. `lock` is set for any futex, until names tell more."""

    stack: Stack
    reason: str
    call: str
    lock: LockPlace | None = None


class BlockedCall(NamedTuple):
    """What /proc says of it, as `text` and as numbers. `stack` has the pages of that instant
    which the thread's last walk took, since to read any others could fault them in."""

    text: bytes
    number: int
    arguments: list[int]
    sp: int
    pc: int
    stack: LiveStack


class _Process:
    def __init__(self, code: ProcessCode) -> None:
        self.code = code
        self.maps_read_at = 0


def call_text(task: Task) -> bytes:
    """The thread's line in /proc/PID/syscall. It is empty unless the thread sleeps and we may read it."""
    try:
        fd = os.open(f"/proc/{task.process.pid}/task/{task.tracee.tid}/syscall", os.O_RDONLY)
        try:
            text = os.pread(fd, 256, 0)
        finally:
            os.close(fd)
    except OSError:
        return b""
    return b"" if text.startswith(b"running") else text


class Sleepers:
    def __init__(self, files: SymbolFiles) -> None:
        self._files = files
        self._processes: dict[Program, _Process] = {}
        self._stack_pages: WeakKeyDictionary[Task, tuple[int, ...]] = WeakKeyDictionary()
        self._stacks: set[Stack] = set()
        self._locks: dict[tuple[int, str, int], LockPlace] = {}

    def keep_only(self, tasks: Collection[Task]) -> None:
        for program in self._processes.keys() - {task.program for task in tasks}:
            del self._processes[program]

    def code_of(self, task: Task, maps_age_ns: int | None = None) -> ProcessCode:
        """The code of the task's process. Its maps are read again if they are older than `maps_age_ns`."""
        assert task.program
        if not (process := self._processes.get(task.program)):
            code = ProcessCode(task.tracee.tid, self._files, memory=task.program.space.memory)
            process = self._processes[task.program] = _Process(code)
        now = time.monotonic_ns()
        process.code.begin_walk(task.tracee.tid, now)
        if maps_age_ns and now > process.maps_read_at + maps_age_ns:
            process.maps_read_at = now
            process.code.read_maps()
        return process.code

    def blocked_call(self, task: Task) -> BlockedCall | None:
        """The call that the thread sleeps in, if any.

        It only reads, since the thread may wake at any time.
        """
        if not (text := call_text(task)):
            return None
        number, *arguments, sp, pc = (int(word, 0) for word in text.split())
        stack = LiveStack(self.code_of(task))
        used_before = (page * PAGE_SIZE for page in self._stack_pages.get(task, ()))
        try:
            for address in (sp, *(start for start in used_before if 0 < start - sp < _MOST_READ_AT_ONCE)):
                stack.word(address)
        except LookupError:  # It is exiting.
            return None
        return BlockedCall(text, number, arguments, sp, pc, stack)

    def place(self, task: Task, blocked: BlockedCall) -> SleepPlace | None:
        """Where the thread sleeps. None if it is stopped, or woke before its outer frames were read."""
        text, number, arguments, sp, pc, live = blocked
        if is_stopped(task.tracee.tid, number):
            return None
        code = self.code_of(task, _MAPS_LAST_NS)
        pages_in_time = len(live.pages)
        walk = walk_sleeper(code, pc, sp, number >= 0, live)
        if not walk.is_whole:  # It may be in a new library.
            walk = walk_sleeper(self.code_of(task, _MAPS_AGAIN_NS), pc, sp, number >= 0, live)
        self._stack_pages[task] = tuple(page for page, words in live.pages.items() if words)
        if len(live.pages) > pages_in_time and call_text(task) != text:
            return None
        stack = self._kept(stack_of(walk))
        reason = reason_for(number, arguments)
        call = "page fault" if number < 0 else CALLS.get(number, (f"system call {number}",))[0]
        if call != "futex":
            return SleepPlace(stack, reason, call)
        futex = futex_in(stack, reason, arguments)
        key = task.process.pid, task.process.command, futex.address
        room = _MOST_FUTEXES if futex.reason == "lock" else _MOST_FUTEXES // 2
        if key not in self._locks and len(self._locks) < room:
            binary, in_file = code.data_at(futex.address)
            self._locks[key] = LockPlace(task.process.pid, futex.address, futex.owner_at, binary, in_file)
        return SleepPlace(stack, futex.reason, call, self._locks.get(key))

    def stack_in_sample(self, task: Task, sample: bytes) -> Stack | None:
        """The sample's stack. None in code that has neither a name nor a caller, such as a probe's."""
        walk = walk_sample(self.code_of(task, _MAPS_LAST_NS), memoryview(sample).cast("Q"))
        if walk and (walk.is_whole or any(each.binary or each.name for each in walk.places[:1])):
            return self._kept(stack_of(walk))
        return None

    def _kept(self, stack: Stack) -> Stack:
        """Remember the stack, and return it. It is shortened if there are very many."""
        stack = shortened_if_many(stack, self._stacks)
        self._stacks.add(stack)
        return stack
