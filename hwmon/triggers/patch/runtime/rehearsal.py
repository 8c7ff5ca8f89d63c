"""Run the runtime in hwmon's own process, to check its readings against the kernel's and learn its cost."""

import contextlib
import functools
import mmap
import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.events.scheduling.core_types import ThreadGroups
from hwmon.kernel import libc, perf, process
from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C, CMailbox
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ring import DATA_HEAD_OFFSET
from hwmon.triggers.patch.runtime import block, events
from hwmon.triggers.patch.runtime.gates import MachineGates
from hwmon.triggers.patch.runtime.layout import SYMBOLS
from hwmon.triggers.patch.runtime.mapper import OwnMapper
from hwmon.triggers.patch.runtime.tables import Probe, ProbeTable
from hwmon.triggers.patch.runtime.thread_memory import ThreadMemory
from hwmon.triggers.patch.stubs import machine

_ROUNDS = 5
_CALLS = 2000
_CLOCK_SLACK_NS = 100_000


class CallCost(NamedTuple):
    """`inside` is what a call of an empty function counts, in the groups' words. `ns` is all that it adds.

    `on_the_way` has, for each counter of instructions or branches, a probe's steps outside its readings.
    """

    inside: tuple[float, ...]
    ns: float
    on_the_way: tuple[int, ...] = ()


@functools.cache
def rehearse(wanted: ThreadGroups) -> CallCost:
    """Raises DeclinedError if the runtime cannot read these events, or reads them wrongly."""
    columns = events.Columns(wanted)
    with contextlib.ExitStack() as opened:
        readable = (list(map(perf.readable_in_process, attrs)) for attrs in wanted.attrs)
        groups = [opened.enter_context(perf.Group(attrs, 0, -1, perf.ATTR_PINNED)) for attrs in readable]
        for group in groups:
            group.switch(True)
        with own_runtime(groups, columns) as (start, memory):
            if not process.call(start + SYMBOLS["gates_keep_flags"], 0):
                raise DeclinedError("this CPU changes flags that the probes must leave alone")
            _check_readings(start, memory, columns)
            on_the_way = _learn_steps(start, memory, columns)
            costs = (_time_calls(start, memory, columns) for _ in range(_ROUNDS))
            best = min(costs, key=lambda cost: cost.ns)
            inside = list(best.inside)
            for member, counter in zip(columns.members, memory.state.counters, strict=False):
                if counter.kind >= C.COUNTS_INSTRUCTIONS:
                    inside[member.words[0]] -= _own_steps(counter.kind)
            return CallCost(tuple(max(word, 0) for word in inside), best.ns, on_the_way)


def _own_steps(kind: int) -> int:
    branches, others = machine.OWN_STEPS_OF_EMPTY_FUNCTION
    return branches if kind == C.COUNTS_BRANCHES else branches + others


def _learn_steps(start: int, memory: ThreadMemory, columns: events.Columns) -> tuple[int, ...]:
    """An interrupt can only add to a count, so the least of the rounds is nearest."""
    if not memory.state.counts_steps:
        return ()
    rounds = [_time_calls(start, memory, columns).inside for _ in range(_ROUNDS)]
    for member, counter in zip(columns.members, memory.state.counters, strict=False):
        if counter.kind >= C.COUNTS_INSTRUCTIONS:
            least = min(inside[member.words[0]] for inside in rounds)
            counter.on_the_way = max(round(least) - _own_steps(counter.kind), 0)
    return tuple(counter.on_the_way for counter in memory.state.counters)


def _check_readings(start: int, memory: ThreadMemory, columns: events.Columns) -> None:
    """Each of the runtime's readings is taken between two of the kernel's, and must advance as those do."""

    def read() -> tuple[list[int], list[int], list[int]]:
        before = memory.read_kernel()
        process.call(start + SYMBOLS["read_into_latest"], memory.in_process.state)
        return before, list(memory.state.latest), memory.read_kernel()

    first = read()
    with mmap.mmap(-1, 16 * libc.PAGE_SIZE) as fresh:
        fresh.write(bytes(len(fresh)))
    _leave_the_cpu(memory)
    last = read()
    if memory.state.trouble:
        raise DeclinedError(
            "this kernel does not let a program read its own CPU counters",
            f"To allow it, {arch.ALLOW_READING}. Or do without them, as with -e task-clock,page-faults.",
        )
    for column in range(columns.width):
        slack = _CLOCK_SLACK_NS if column < C.FIRST_COUNTER else 0
        least = last[0][column] - first[2][column]
        most = last[2][column] - first[0][column]
        if not least - slack <= last[1][column] - first[1][column] <= most + slack:
            raise DeclinedError("the counters read differently inside a process and through the kernel")


def _leave_the_cpu(memory: ThreadMemory) -> None:
    """The runtime's clock of time on a CPU starts at a context switch."""
    head = libc.view(memory.state.switches + DATA_HEAD_OFFSET, 8).cast("Q")
    before = head[0]
    deadline = time.monotonic() + 1
    while head[0] == before and time.monotonic() < deadline:
        time.sleep(0.000_2)


def _time_calls(start: int, memory: ThreadMemory, columns: events.Columns) -> CallCost:
    def sums() -> list[int]:
        return next((list(record.sums) for _, record in memory.records()), [0] * C.WIDEST_READING)

    before = sums()
    began = time.monotonic_ns()
    process.call(start + SYMBOLS["call_trial_function"], _CALLS)
    took = time.monotonic_ns() - began
    inside = columns.to_words([after - earlier for after, earlier in zip(sums(), before, strict=True)])
    return CallCost(tuple(word / _CALLS for word in inside), took / _CALLS)


@contextlib.contextmanager
def own_runtime(groups: Sequence[perf.Group], columns: events.Columns) -> Iterator[tuple[int, ThreadMemory]]:
    """Gives the address of the block, and this thread's memory."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    mapper = OwnMapper()
    start = libc.syscall(arch.SYS_mmap, 0, C.BLOCK_SIZE, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
    mapped = [range(start, start + C.BLOCK_SIZE)]
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lambda: list(map(mapper.unmap, mapped)))
        # Through /proc, as in a target: the kernel then brings the instruction cache up to date.
        libc.syscall(arch.SYS_mprotect, start, C.TABLES_AT, mmap.PROT_READ | mmap.PROT_EXEC)
        editor = cleanup.enter_context(contextlib.closing(Editor(os.getpid(), launched=True)))
        editor.adopt_area(mapped[0])

        def write(offset: int, data: bytes) -> None:
            editor.write_own(start + offset, data)

        for offset, data in block.first_contents(C.BLOCK_SIZE, process.own_clock_gettime()).items():
            write(offset, data)
        mailbox = cleanup.enter_context(contextlib.closing(block.share_mailbox(mapper, mapped[0])))
        process.call(start + SYMBOLS["start_clock"], 0)
        memory = cleanup.enter_context(
            contextlib.closing(ThreadMemory(mapper, mapped, 0, groups, columns, 1))
        )
        memory.match_kernel(mailbox.at(0, CMailbox))
        _leave_the_cpu(memory)
        probes = ProbeTable()
        probes.number(Probe(C.PROBE_CALL, end_call=(1 << 64) - 1))
        probes.write_new(write)
        entry = start + SYMBOLS["probe_entry"]
        write(C.TRIAL_AT, entry.to_bytes(8, "little") + machine.empty_function(start + C.TRIAL_AT))
        MachineGates(editor, start).open_own(memory.in_process)
        write(C.PRIVATE_AT, b"\1")
        yield start, memory
