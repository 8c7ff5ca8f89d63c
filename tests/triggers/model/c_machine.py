"""Show a run to the built runtime, in this process, as the stubs of a patched program would.

The stack, the stubs' lists of probes and the counter of page faults are buffers of the test's own.
"""

import ctypes
import random
import struct
import time
from collections import defaultdict
from types import SimpleNamespace

from hwmon.counting.reading import Reading
from hwmon.counting.tally import Tallies
from hwmon.events.scheduling.core_types import ThreadGroups
from hwmon.kernel import libc, perf, process
from hwmon.kernel.built.runtime_types import C, CMailbox
from hwmon.kernel.ring import DATA_HEAD_OFFSET
from hwmon.triggers.patch.counts.thread_counts import ThreadCounts
from hwmon.triggers.patch.runtime import events, layout, rehearsal
from hwmon.triggers.patch.runtime.tables import Probe, ProbeTable
from tests.triggers.model.runs import EXCEPTION, LONGJMP, STACK_SIZE, THREAD_END

_PAGE_FAULTS = perf.Attr(perf.PERF_TYPE_SOFTWARE, perf.PERF_COUNT_SW_PAGE_FAULTS, flags=perf.USER_ONLY)
_NO_LIMIT = (1 << 64) - 1
_FIRST_COUNT = 1 << 32  # Above the real counter's bias, which the runtime subtracts.
_STEPS_BETWEEN_DRAINS = 50
_LEAVING, _CALLED, _COPIED = range(3)
"""The order of the probes at one instruction, as in coverage.py."""

# As x86_64.h and aarch64.h have them. _SAVED is `struct saved`: the first argument, thread, sp and stub.
if libc.MACHINE == "x86_64":
    _SAVED = struct.Struct("Q72xQQ8xQ")
    _RETURN_ADDRESS_FROM_SP = 0
    _JMP_BUF = struct.Struct("48xQ")

    def _no_ops(number):
        return b"\x0f\x1f\x80" + struct.pack("I", number)
else:
    _SAVED = struct.Struct("Q136xQQ8xQ")
    _RETURN_ADDRESS_FROM_SP = -24
    _JMP_BUF = struct.Struct("104xQ")

    def _no_ops(number):
        return struct.pack("II", 0x5280001F | number << 5, 0x72A0001F)


def count(run):
    columns = events.Columns(ThreadGroups(((_PAGE_FAULTS,),)))
    chance = random.Random(run.seed)
    with perf.Group([_PAGE_FAULTS], 0, -1, perf.ATTR_PINNED) as group:
        group.switch(True)
        with rehearsal.own_runtime([group], columns) as (block, memory):
            thread = _Thread(run.program, block, memory)
            counts = _Counts(run, block, memory, columns, thread.read)
            for number, step in enumerate(run.steps, 1):
                _upset_clock(memory.state, chance)
                thread.take(step)
                if number % _STEPS_BETWEEN_DRAINS == 0:  # As a live view does. It must change no total.
                    counts.drain()
            counts.finish(run.ending, is_gone=False, regions=run.program.rules)
            return counts.tallies


def _upset_clock(state, chance):
    """Any hit may find the clock stale, or set back so that time stands still. Neither may change a count."""
    draw = chance.random()
    if draw < 0.3:
        state.clock.lifetime = 0
    if draw < 0.02:
        state.latest[C.WALL] = time.monotonic_ns() + 200_000


def _probes_by_point(program, table):
    placed = defaultdict(list)

    def place(point, order, probe):
        placed[point].append((order, table.number(probe)))
        return table.number(probe)

    functions = {function.entry: function for function in program.functions}
    for region, rule in enumerate(program.rules.values()):
        end_call = _NO_LIMIT if rule.limit is None else rule.skip + rule.limit
        entry = Probe(C.PROBE_CALL, region=region, numbering=region, first_call=rule.skip, end_call=end_call)
        leave = Probe(C.PROBE_LEAVE, region=region)
        for point, exits, _ in rule.starts:
            entry = entry._replace(function=point)
            if rule.stops:
                place(point, _CALLED, entry._replace(kind=C.PROBE_SPAN))
                place(*rule.stops, _LEAVING, leave)
            elif exits:
                number = place(point, _COPIED, entry._replace(kind=C.PROBE_COPY))
                place(*exits, _LEAVING, leave._replace(entry=number))
            else:
                function = functions[point]
                flags = C.JUMPS_AWAY * function.makes_tail_calls | C.LOOPS_TO_ENTRY * function.loops_to_entry
                place(point, _CALLED, entry._replace(flags=flags))
    for function in program.functions:  # Any of them may be reached by a tail call.
        place(function.return_instruction, _LEAVING, Probe(C.PROBE_RETURN))
    place(LONGJMP, _CALLED, Probe(C.PROBE_LONGJMP))
    place(THREAD_END, _CALLED, Probe(C.PROBE_THREAD_END))
    # labs() returns its argument, so it can stand in for _Unwind_GetCFA.
    labs = ctypes.cast(ctypes.CDLL(None).labs, ctypes.c_void_p).value
    place(EXCEPTION, _CALLED, Probe(C.PROBE_LANDING, function=labs))
    return {point: [number for _, number in sorted(probes)] for point, probes in placed.items()}


class _Thread:
    def __init__(self, program, block, memory):
        self._on_stub, self._memory = block + layout.SYMBOLS["on_stub"], memory
        table = ProbeTable()
        self._stubs = {
            point: ctypes.create_string_buffer(b"".join(map(_no_ops, numbers)) + bytes(4))
            for point, numbers in _probes_by_point(program, table).items()
        }
        table.write_new(lambda offset, data: ctypes.memmove(block + offset, data, len(data)))
        ctypes.memset(block + C.PRIVATE_AT, 0, 1)  # Nobody would answer, so a question must not wait.
        self._saved = ctypes.create_string_buffer(_SAVED.size)
        self._jmp_buf = ctypes.create_string_buffer(_JMP_BUF.size)
        self._stack = ctypes.create_string_buffer(STACK_SIZE)
        self._ring = ctypes.create_string_buffer(2 * libc.PAGE_SIZE)
        self._count = _FIRST_COUNT
        state = memory.state
        state.stack_low = ctypes.addressof(self._stack)
        state.stack_high = state.stack_low + STACK_SIZE
        state.counters[0].pages[0] = ctypes.addressof(self._ring)
        memory.agrees_with_kernel = lambda: True  # The kernel does not know of these faults.

    def take(self, step):
        self._count = _FIRST_COUNT + step.faults
        struct.pack_into("Q", self._ring, DATA_HEAD_OFFSET, self._count * C.EVENT_SIZE)
        if step.point not in self._stubs:
            return
        stack = ctypes.addressof(self._stack)
        struct.pack_into("Q", self._stack, step.sp + _RETURN_ADDRESS_FROM_SP, step.returns_to)
        argument = stack + step.unwinds_to
        if step.point == LONGJMP:
            _JMP_BUF.pack_into(self._jmp_buf, 0, argument)
            argument = ctypes.addressof(self._jmp_buf)
        stub = ctypes.addressof(self._stubs[step.point])
        _SAVED.pack_into(self._saved, 0, argument, self._memory.in_process.state, stack + step.sp, stub)
        process.call(self._on_stub, ctypes.addressof(self._saved))

    def read(self):
        """What the thread's group would say."""
        faults = (self._count - self._memory.state.bias[C.FIRST_COUNTER]) % (1 << 64)
        return Reading(time.monotonic_ns(), (0, 0, 0, faults))


class _Counts(ThreadCounts):
    """hwmon's side of the runtime, which also closes the calls that are open at the end. It has no tracee."""

    def __init__(self, run, block, memory, columns, read):
        self.tallies = Tallies({})
        self._left_unseen = run.left_unseen
        counters = SimpleNamespace(read=read, terms=dict)
        coverage = SimpleNamespace(names=list(run.program.rules), regions={})
        super().__init__(
            SimpleNamespace(run=SimpleNamespace(counters=counters)),
            SimpleNamespace(
                version=SimpleNamespace(coverage=coverage),
                runtime=SimpleNamespace(mailbox=layout.view(block + C.MAILBOX_AT, CMailbox)),
            ),
            SimpleNamespace(request=lambda *_: 0, register_set=lambda *_: b""),
            SimpleNamespace(
                counters=counters, tallies=self.tallies, regions=SimpleNamespace(is_first_task=True)
            ),
            memory,
            columns,
        )

    def _is_on_the_stack(self, visit):
        return visit.region not in self._left_unseen
