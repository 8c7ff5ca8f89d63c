"""Which of callgrind's dumps belong to which thread."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.session.simulated.dumps import Costs, Dump
from hwmon.session.simulated.region_cost import Omission
from hwmon.session.simulated.valgrind import EXECS, THREAD_START

_SAME_STACK = 512 << 10
"""Half of the stack that Valgrind keeps for its own use in each thread."""


class SimulatedThread:
    """One row. Its sums are by region, and over all the programs that the thread ran."""

    def __init__(self, pid: int, tid: int, ppid: int, command: str = "") -> None:
        self.pid = pid
        self.tid = tid
        self.ppid = ppid
        self.command = command
        self.own_name = ""
        self.calls: Counter[str] = Counter()
        self.invocations: Counter[str] = Counter()
        self.costs: dict[str | None, Costs] = {}
        self.omissions: dict[str, set[Omission]] = {}
        self.has_lost_counts = False
        self.is_in_another_row = False

    @property
    def comm(self) -> str:
        return self.own_name or os.path.basename(self.command)[:15]


class ThreadDumps(NamedTuple):
    thread: SimulatedThread
    dumps: list[Dump]


class SimulatedProgram:
    """A process, from its fork or exec to its next exec or its end.

    Valgrind puts each thread in a numbered slot, which it uses again when the thread has ended.
    callgrind knows only the slots.
    """

    def __init__(self, first: SimulatedThread, slot: int = 1) -> None:
        self.pid = first.pid
        self.ppid = first.ppid
        self.command = first.command
        self.dumps_at_last_fork: Counter[int] = Counter()
        self._slots = {first.pid: slot}
        self._stacks: dict[int, int] = {}
        # None stands for the counts that a forked child has copied from its parent.
        self._users: dict[int, list[SimulatedThread | None]] = {slot: [first]}

    @property
    def threads(self) -> list[SimulatedThread]:
        return [thread for users in self._users.values() for thread in users if thread]

    def slot_of(self, tid: int, stack_pointer: int) -> int:
        self._stacks.setdefault(self._slots[tid], stack_pointer)
        return self._slots[tid]

    def add_thread(self, thread: SimulatedThread, stack_pointer: int) -> None:
        """A slot keeps its stack, and Valgrind opens a new slot only when all the others are in use."""
        known = (slot for slot, top in self._stacks.items() if abs(top - stack_pointer) < _SAME_STACK)
        slot = self._slots[thread.tid] = next(known, max(self._users) + 1)
        self._stacks.setdefault(slot, stack_pointer)
        self._users.setdefault(slot, []).append(thread)

    def fork(self, child: SimulatedThread, slot: int, was_dumped: bool) -> "SimulatedProgram":
        program = SimulatedProgram(child, slot)
        program._stacks = dict(self._stacks)
        program._users = {number: [None] for number in self._users}
        program._users[slot] = [child] if was_dumped else [None, child]
        return program

    def share_out(self, dumps: Mapping[int, Sequence[Dump | None]], by_exec: bool) -> Iterator[ThreadDumps]:
        """Each thread's dumps. It marks the threads for which some are missing."""
        for slot, users in self._users.items():
            whole = [dump for dump in dumps.get(slot, ()) if dump]
            is_damaged = len(whole) < len(dumps.get(slot, ()))
            shares = _split(whole, len(users))
            for user in filter(None, users[len(shares) :]):
                user.is_in_another_row = users[0] is not None
                user.has_lost_counts |= users[0] is None
            for number, (owner, share) in enumerate(zip(users, shares, strict=False), start=1):
                is_over = bool(share) and (share[-1].before in EXECS if by_exec else share[-1].is_last)
                if owner:
                    owner.has_lost_counts |= is_damaged or (number == len(shares) and not is_over)
                    yield ThreadDumps(owner, share)


def _split(dumps: list[Dump], users: int) -> list[list[Dump]]:
    """The dump at a thread's start ends the share of the one before. Without those, there is one share."""
    ends = [at + 1 for at, dump in enumerate(dumps) if dump.before == THREAD_START]
    if len(ends) == users:  # The first user's own start.
        del ends[0]
    if len(ends) != users - 1:
        return [dumps]
    return [dumps[start:end] for start, end in zip([0, *ends], [*ends, len(dumps)], strict=True)]
