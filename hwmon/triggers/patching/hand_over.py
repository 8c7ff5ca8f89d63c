"""Carry on, inside the process, the calls that a breakpoint engine saw begin."""

from collections.abc import Iterable

from hwmon.counting.reading import Reading
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime.layout import C
from hwmon.triggers.patching.coverage import entry_probe_address
from hwmon.triggers.patching.patcher import Patcher
from hwmon.triggers.patching.sums import OpenVisit
from hwmon.triggers.regions import Frame
from hwmon.triggers.target.address_space import AddressSpace
from hwmon.triggers.target.stacks import ThreadStack

_ADDRESS_BITS = (1 << 48) - 1


def visits_of(
    space: AddressSpace, patcher: Patcher, thread: Tracee, frames: Iterable[Frame]
) -> list[OpenVisit]:
    """Borrows the thread."""
    visits, stack = [], ThreadStack(thread, space.memory, space.image)
    for frame in frames:
        site = frame.start and frame.start.site
        # It may be in a function that it has reached by a tail call through a pointer.
        jumps_away = site and frame.returns_to and space.rules.flow(site).jumps_away
        if jumps_away and (address := stack.running_in(frame, patcher.version.code.origin_of)):
            patcher.cover_target(thread, address)
        visits.append(_visit_of(space, patcher, thread, frame))
    return visits


def without(visits: Iterable[OpenVisit], own_work: Reading) -> list[OpenVisit]:
    """What the thread has counted in hwmon's calls is no part of the program's. The wall time stays."""
    counts = own_work._replace(time=0)
    return [visit._replace(opened=visit.opened and visit.opened.plus(counts)) for visit in visits]


def _visit_of(space: AddressSpace, patcher: Patcher, thread: Tracee, frame: Frame) -> OpenVisit:
    assert frame.start and isinstance(frame.start.point, int)
    version, name = patcher.version, frame.rule.name
    kind = C.PROBE_CALL if frame.returns_to else C.PROBE_COPY if frame.rule.stops is None else C.PROBE_SPAN
    entry, registers = entry_probe_address(space.image, frame.start.point), thread.registers()
    is_ahead_of_probe = version.code.origin_of(registers[arch.PC]) in (frame.start.point, entry)
    return OpenVisit(
        name,
        version.coverage.starts[name, frame.start],
        kind,
        frame.sp,
        frame.returns_to & _ADDRESS_BITS,
        frame.tally.opened if frame.tally else None,
        expects_entry=is_ahead_of_probe and registers[arch.SP] == frame.sp,
        is_fragment=frame.is_fragment,
    )
