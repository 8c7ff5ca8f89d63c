"""A signal handler has interrupted a probe, and forked. The child will return into that probe."""

import contextlib
import mmap
from typing import NamedTuple

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import MAP_FIXED_NOREPLACE, DeclinedError, Editor
from hwmon.kernel.ptrace import Tracee


class ForkedProbe(NamedTuple):
    """What a fork does not copy, each area with its first bytes. The probe's result is of no interest."""

    areas: dict[range, bytes]
    launched: bool

    def stand_in(self, child: Tracee) -> None:
        """At the child's first stop, give it private memory in their place."""
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED_NOREPLACE
        with (
            contextlib.suppress(DeclinedError, PermissionError),
            contextlib.closing(Editor(child.tid, self.launched)) as memory,
            memory.borrow(child) as task,
        ):
            for area, contents in self.areas.items():
                if task.syscall(arch.SYS_mmap, area.start, len(area), protection, flags, -1, 0) == area.start:
                    memory.adopt_area(area)
                    memory.write_own(area.start, contents)
