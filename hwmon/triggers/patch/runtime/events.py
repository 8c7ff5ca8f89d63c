"""Which events the runtime can read from memory, and how its readings stand to the kernel's."""

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.errors import Objection
from hwmon.events.scheduling.core_types import ThreadGroups
from hwmon.kernel import libc, perf, procfs
from hwmon.kernel.built.runtime_types import C

AT_HWCAP2 = 26
HWCAP2_FSGSBASE = 2
_CLOCKS_IN_THE_VDSO = (b"tsc", b"kvm-clock", b"hyperv_clocksource_tsc_page", b"xen", b"arch_sys_counter")
_STEP_KINDS = {1: C.COUNTS_INSTRUCTIONS, 4: C.COUNTS_BRANCHES}
"""By perf_hw_id."""

SWITCHES = perf.DUMMY._replace(read_format=perf.TIMES).with_flags(perf.ATTR_CONTEXT_SWITCH).timestamped()
"""Its records tell when the thread came onto a CPU."""


def counter_kind(attr: perf.Attr) -> int:
    if attr.is_counted_by_the_kernel:
        return C.COUNTS_IN_A_RING
    if attr.type != perf.PERF_TYPE_HARDWARE or attr.flags & perf.ATTR_EXCLUDE_USER:
        return C.COUNTS_IN_THE_CPU
    return _STEP_KINDS.get(attr.config & 0xFFFFFFFF, C.COUNTS_IN_THE_CPU)


def counts_steps(groups: Sequence[Sequence[perf.Attr]]) -> bool:
    """Whether any event is of instructions or of branches."""
    return any(counter_kind(attr) >= C.COUNTS_INSTRUCTIONS for group in groups for attr in group)


@functools.cache
def machine_objection() -> Objection | None:
    is_x86 = libc.MACHINE == "x86_64"
    if is_x86 and not procfs.auxiliary_vector(os.getpid()).get(AT_HWCAP2, 0) & HWCAP2_FSGSBASE:
        return Objection("probes take a CPU with FSGSBASE", "Boot without nofsgsbase.")
    source = procfs.read("/sys/devices/system/clocksource/clocksource0/current_clocksource").strip()
    if source and source not in _CLOCKS_IN_THE_VDSO:
        return Objection(
            f"the clock source {source.decode()} cannot be read without a system call",
            "Choose another in /sys/devices/system/clocksource.",
        )
    return None


class Member(NamedTuple):
    """An event that has a column of its own. On a hybrid CPU that is the sum of its counters."""

    attr: perf.Attr
    counters: tuple[tuple[int, int], ...]
    """The group of each, and its position there."""
    words: tuple[int, ...]


class Columns:
    """The groups' words, and the runtime's reading: wall time, CPU time, then each member that is no clock.

    The runtime does not tell core types apart, so its readings give all to the first.
    """

    def __init__(self, groups: ThreadGroups) -> None:
        self.groups = groups
        self.members: list[Member] = []
        self.of_word: list[int | None] = []
        """The column of each word, or None if that stays 0."""
        for number, attrs in enumerate(groups.attrs):
            if number in groups.core_types[1:]:
                self.of_word += [None, C.ON_CPU, None, *[None] * len(attrs)]
                continue
            self.of_word += [None, C.ON_CPU, C.ON_CPU]
            alike = groups.core_types if number in groups.core_types else [number]
            for at, attr in enumerate(attrs):
                self.of_word.append(C.ON_CPU if attr.is_clock else C.FIRST_COUNTER + len(self.members))
                if not attr.is_clock:
                    words = tuple(groups.starts[group] + perf.GROUP_HEADER_WORDS + at for group in alike)
                    self.members.append(Member(attr, tuple((group, at) for group in alike), words))
        self.width: int = C.FIRST_COUNTER + len(self.members)

    def from_words(self, time: int, words: Sequence[int]) -> list[int]:
        counts = (sum(words[at] for at in member.words) for member in self.members)
        return [time, words[perf.TIME_ENABLED_WORD], *counts]

    def to_words(self, columns: Sequence[int]) -> tuple[int, ...]:
        return tuple([0 if column is None else columns[column] for column in self.of_word])
