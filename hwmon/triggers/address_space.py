"""The memory that one or more traced threads run in."""

import itertools
from typing import NamedTuple

from hwmon.counting.run_context import RunContext
from hwmon.kernel import procfs
from hwmon.kernel.editor import Editor
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers.context import TriggerContext

_ROOM_TO_GROW = 120 << 20
"""The kernel maps nothing this far below the first thread's stack."""


class AddressSpace(NamedTuple):
    """It lasts from an exec, a fork or our attaching until its last thread ends or calls exec."""

    context: TriggerContext
    image: ProcessImage
    memory: Editor
    threads: set[Tracee]

    @property
    def run(self) -> RunContext:
        return self.context.run


def own_stack(tid: int, thread_pointer: int) -> range:
    """The stack that a thread was started on.

    Its control block lies at the top, except the first thread's.
    """
    mappings = procfs.mappings(tid)
    if procfs.lineage(tid).pid == tid:
        pairs = (pair for pair in itertools.pairwise(mappings) if pair[1].path == "[stack]")
        return next((range(max(below.end, m.start - _ROOM_TO_GROW), m.end) for below, m in pairs), range(0))
    mapping = procfs.mapping_at(mappings, thread_pointer)
    return range(mapping.start, thread_pointer) if mapping else range(0)
