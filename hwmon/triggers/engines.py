"""Give a thread the cheapest engine that is exact for its rules."""

from collections.abc import Callable
from typing import Protocol

from hwmon.kernel import perf
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Tracee
from hwmon.triggers import ring_engine, stop_engine
from hwmon.triggers.ledger import CHEAPEST_FIRST
from hwmon.triggers.regions import ThreadRegions
from hwmon.triggers.ring_engine import RingEngine
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.space import Space
from hwmon.triggers.stop_engine import PtraceEngine, SoftwareEngine
from hwmon.triggers.tally import Reading

_SAFE_RING = 128 << 10


class Meter(Protocol):
    groups: list[perf.Group]

    def read(self) -> Reading: ...


class Engines:
    """One thread's engine: at most one of `ring` and `stopper` is set."""

    def __init__(
        self,
        tracee: Tracee,
        space: Space,
        hold_back: Callable[[], None],
        cannot_watch: Callable[[int, str], None],
    ) -> None:
        self.ring: RingEngine | None = None
        self.stopper: PtraceEngine | None = None
        self.registers: arch.DebugRegisters | None = None
        self._tracee, self._space, self._hold_back = tracee, space, hold_back
        self._cannot_watch = cannot_watch

    def start(self, regions: ThreadRegions, meter: Meter) -> None:
        """With the thread stopped."""
        rules, context = self._space.rules, self._space.context
        names = CHEAPEST_FIRST if context.engine == "auto" else (context.engine,)
        reason = None
        for name in names if rules.rules else ():
            if not (reason := self._try(name, rules, regions, meter)):
                self._record(name, regions)
                return
            context.journal.story(f"thread {self._tracee.tid}: not the {name} engine, since {reason}")
        regions.adopt(RuleSet((), rules.flow), self._space.leaders, False, meter.read())
        if reason:
            remedy = "Watch fewer places." if context.engine == "auto" else "Use --engine auto."
            if reason in (self._space.no_stops, self._space.no_traps):
                remedy = "Name one function that ends by returning, with --engine auto."
            context.refuse(f"The {names[-1]} engine cannot watch this: {reason}. {remedy}", rules.entries)

    def stop(self) -> None:
        ring, stopper, self.ring, self.stopper = self.ring, self.stopper, None, None
        if ring:
            ring.close()
        if stopper:
            stopper.arm(frozenset())

    def _try(self, name: str, rules: RuleSet, regions: ThreadRegions, meter: Meter) -> str | None:
        """Returns the reason if the engine declines."""
        space, context = self._space, self._space.context
        self.registers = registers = self.registers or arch.DebugRegisters(self._tracee)
        if name == "ring":
            reason = context.ring_objection or ring_engine.objection(rules, registers)
        else:
            use_traps = name == "software"
            reason = space.no_traps if use_traps else space.no_stops
            reason = reason or stop_engine.objection(rules, registers, use_traps)
        if reason:
            return reason
        try:
            if name == "ring":
                smallest = _SAFE_RING if context.engine == "auto" else 0
                self.ring = RingEngine(
                    self._tracee.tid, meter.groups[0], rules, regions, context.budget, smallest
                )
                self.ring.serve(context.poller, self._hold_back)
            elif name == "ptrace":
                registers.reserve(rules.most_needed[0])
                self.stopper = PtraceEngine(registers)
            else:
                self.stopper = SoftwareEngine(
                    self._tracee, registers, space.traps, regions.wanted, self._cannot_watch
                )
            regions.adopt(rules, space.leaders, name == "ring", meter.read())
            if self.stopper:
                space.use_stopping_engine(self._tracee.tid)
                self.stopper.arm(regions.wanted())
        except ProcessLookupError:
            raise
        except OSError as error:
            self.stop()
            return f"the kernel has no debug register, descriptor or locked memory for it ({error.strerror})"
        return None

    def _record(self, name: str, regions: ThreadRegions) -> None:
        context = self._space.context
        for region in self._space.rules.entries:
            context.ledger[region].engines.add(name)
        if context.journal.verbose:
            addresses = sorted(
                point if isinstance(point, int) else point.address for point in regions.wanted()
            )
            places = ", ".join(map(hex, addresses)) or "nothing"
            context.journal.story(f"thread {self._tracee.tid}: {name} engine armed at {places}")
