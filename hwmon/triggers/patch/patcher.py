"""Keep the jumps of one address space in step with its rules, and take them out again."""

import contextlib
import functools
import itertools
import struct
from collections.abc import Callable, Collection, Mapping, Set
from typing import NamedTuple

from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.cache.helpers import SharedWork
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import standstill
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.patch import code
from hwmon.triggers.patch.code import Patch, PatchedCode
from hwmon.triggers.patch.counts import limit
from hwmon.triggers.patch.coverage import Coverage, LoadedPiece
from hwmon.triggers.patch.parked import ParkedCode
from hwmon.triggers.patch.planning import CannotPatchError
from hwmon.triggers.patch.runtime import block, events, tables
from hwmon.triggers.patch.runtime.block import Runtime
from hwmon.triggers.patch.runtime.layout import place_in_private
from hwmon.triggers.patch.runtime.tables import Probe
from hwmon.triggers.patch.stubs import areas
from hwmon.triggers.rules import Rule

_PLANNING = "Planning the jumps"


class NeededRegionsError(Exception):
    """No jump was written, because these regions cannot be patched."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons


class Version(NamedTuple):
    """The process's private memory at one time, which is what a fork copies. It never changes."""

    coverage: Coverage
    code: PatchedCode
    block: range


class Outcome(NamedTuple):
    """The regions and hooks that could not be patched, each with the reason."""

    regions: dict[str, str]
    hooks: dict[int, str]


def cover(
    coverage: Coverage,
    image: ProcessImage,
    rules: Collection[Rule],
    hooks: Mapping[int, Probe],
    is_urgent: bool = False,
) -> Outcome:
    """It `is_urgent` if the program waits. Otherwise the other CPUs are left to the program."""
    outcome = Outcome({}, {})
    for address, probe in hooks.items():
        try:
            coverage.cover_hook(image, address, probe)
        except CannotPatchError as error:
            outcome.hooks[address] = str(error)

    def cover_rule(rule: Rule) -> None:
        try:
            coverage.cover_rule(image, rule)
        except CannotPatchError as error:
            outcome.regions[rule.name] = str(error)

    if is_urgent:
        SharedWork(image.work, image.facts_in_use, cover_rule).do(_PLANNING, list(rules))
    else:
        for rule in image.work.each(_PLANNING, list(rules)):
            cover_rule(rule)
    return outcome


def plan_ahead(
    image: ProcessImage, pid: int, rules: Collection[Rule], hooks: Mapping[int, Probe], counters: CounterPlan
) -> Coverage:
    """Plan the jumps while a program still runs freely, so that little is left to do when it is stopped."""
    coverage = Coverage(events.counts_steps(counters.groups))
    cover(coverage, image, rules, hooks)
    with contextlib.suppress(DeclinedError):
        PatchedCode().lay_out(pid, coverage.plans, image.work)
    return coverage


class Patcher:
    """The methods that take a `tracee` borrow it. They raise DeclinedError or OSError if that fails.

    A change raises CutShortError only before it has written anything.
    """

    def __init__(self, space: AddressSpace, parked: ParkedCode, inherited: Version | None = None) -> None:
        self._space = space
        self.parked = parked
        counts_steps = events.counts_steps(space.run.counters.groups)
        self.version = inherited or Version(Coverage(counts_steps), PatchedCode(), range(0))
        self.runtime: Runtime | None = None
        self.is_withdrawn = False
        self.is_restored = False
        self.keeps_holes = False
        """The program may have saved a short jump of ours. Its hole then stays, if that is in padding."""
        self._keep_clear: Set[int] = set()
        self._may_find_old_areas = False
        self._headers: dict[int, int] = {}
        """Where each area's free part starts, as we last wrote it there."""
        for area in (*self.version.code.spans, self.version.block):
            space.memory.adopt_area(area)

    @property
    def size(self) -> int:
        """The bytes of all that we have mapped into the process."""
        return sum(map(len, (self.version.block, *self.version.code.spans, *self._thread_areas)))

    @property
    def _thread_areas(self) -> Collection[range]:
        return self.runtime.thread_areas if self.runtime else ()

    def prepare_attach(self, planned: Coverage | None, keep_clear: Set[int]) -> None:
        """`planned` is from `plan_ahead`. At `keep_clear`, a thread may come back from an old stub."""
        self.version = self.version._replace(coverage=planned or self.version.coverage)
        self._keep_clear = keep_clear
        self._may_find_old_areas = True

    def start(self, tracee: Tracee) -> Runtime:
        """Start the runtime, unless it runs already. A forked child has its code, and nothing else."""
        if not self.runtime:
            if not self.version.block:
                (clock,) = self._space.image.addresses_of([arch.CLOCK_IN_VDSO])
                size = limit.block_size(self._space.run.plan, tracee.tid)
                installed = block.install(self._space.memory, tracee, clock, size)
                self.version = self.version._replace(block=installed)
            stop_threads = functools.partial(standstill.stop_all, self._space.threads)
            self.runtime = Runtime(self._space.memory, self.version.block, tracee, stop_threads)
            if self._may_find_old_areas:
                self.version.code.adopt_old_areas(self._space.memory, tracee)
        return self.runtime

    def update(
        self, tracee: Tracee, rules: Collection[Rule], hooks: Mapping[int, Probe], needed: Set[str]
    ) -> Outcome:
        """Raises NeededRegionsError if one of the `needed` regions cannot be patched."""
        image = self._space.image

        def extend(coverage: Coverage) -> Outcome:
            with contextlib.suppress(CannotPatchError):
                coverage.keep_clear(image, self._keep_clear)
            outcome = cover(coverage, image, rules, hooks, is_urgent=True)
            if reasons := {name: reason for name, reason in outcome.regions.items() if name in needed}:
                raise NeededRegionsError(reasons)
            return outcome

        return self._change(tracee, extend)

    def watch_loader_list(self, hook: int, loader_list: int) -> None:
        """Tell the runtime where the loader lists its objects.

        Its hook then waits only when that list has changed.
        """
        assert self.runtime
        self.runtime.write(place_in_private("loader_hook"), struct.pack("QQ", hook, loader_list))

    def cover_target(self, tracee: Tracee, address: int) -> str | None:
        """Returns the reason if the returns of that code cannot have probes."""

        def extend(coverage: Coverage) -> Outcome:
            try:
                coverage.cover_target(self._space.image, address)
            except CannotPatchError as error:
                return Outcome({}, {address: str(error)})
            return Outcome({}, {})

        return self._change(tracee, extend).hooks.get(address)

    def withdraw(self) -> set[Tracee]:
        """Restore the code, never to patch it again.

        It needs no new descriptor, and can be repeated after a failure.

        Returns the threads that it could not stop.
        """
        if self.is_restored:
            return set()
        patched = self.version.code
        memory = self._space.memory
        stopped = standstill.stop_all(self._space.threads) if self.version.block else self._space.threads
        self.is_withdrawn = True
        with contextlib.suppress(DeclinedError):  # The process may be gone.
            if self.runtime:
                self.runtime.switch(False)
        kept = {at for patch in patched.patches.values() if self.keeps_holes for at in patch.holes_in_padding}
        code.move_threads(stopped, patched.holes)
        code.undo(memory, (jump for jump in patched.jumps if jump.address not in kept))
        for area, free in patched.areas.items():
            areas.disarm(memory, area, free)
        self.is_restored = True
        return self._space.threads.difference(stopped)

    def lacks_jumps(self) -> bool:
        """Whether the program has dropped or overwritten code that we changed, and still has code there."""
        for page, jumps in itertools.groupby(self.version.code.jumps, lambda jump: jump.address // PAGE_SIZE):
            present = self._space.memory.read(page * PAGE_SIZE, PAGE_SIZE)
            if present and not all(present.startswith(j.written, j.address % PAGE_SIZE) for j in jumps):
                return True
        return False

    def unmap(self, tracee: Tracee) -> None:
        """Unmap our memory after `withdraw`, once no thread is in our code.

        Only the stubs themselves stay.
        """
        memory = self._space.memory
        unused = [areas.give_up_rest(memory, area, free) for area, free in self.version.code.areas.items()]
        if self.version.block:
            block.unmap(memory, tracee, [*unused, *self._thread_areas], self.version.block)

    def _change(self, tracee: Tracee, extend: Callable[[Coverage], Outcome]) -> Outcome:
        """Each piece that the editor declines is forbidden, and the change is worked out again."""
        image = self._space.image
        memory = self._space.memory
        base = self.version.coverage
        patched = self.version.code.copy()
        if base.has_lost_code(image):
            base = base.copy()
            for where in base.forget_unloaded(image):
                patched.forget(where)
        while True:
            with image.work.watched(_PLANNING):
                coverage = base.copy()
                outcome = extend(coverage)
                for resolver in filter(None, map(memory.word, list(coverage.resolvers_needed(image)))):
                    with contextlib.suppress(CannotPatchError):
                        coverage.cover_target(image, resolver)
            self.version = self.version._replace(code=patched)  # So that no new area is forgotten.
            plans = {where: coverage.plans[where] for where in coverage.changed}
            patches = patched.map_and_lay_out(memory, tracee, plans, image.work)
            if not (declined := self._apply(tracee, coverage, patches)):
                return outcome
            forbidden = base.forbidden | declined
            # What was planned ahead may rest on those pieces.
            base = base.copy() if patched.patches else Coverage(base.counts_steps)
            base.forbidden = forbidden

    def _apply(
        self, tracee: Tracee, coverage: Coverage, patches: dict[LoadedPiece, Patch]
    ) -> dict[LoadedPiece, str]:
        """If hwmon is killed at any point of this, each jump that is there leads to a whole stub."""
        assert self.runtime
        memory = self._space.memory
        patched = self.version.code
        write = self.runtime.write
        if patches or coverage.targets.has_news:
            for area, free in patched.areas.items():
                if self._headers.get(area) != free:
                    areas.write_header(memory, area, self.runtime.entry, free)
                    self._headers[area] = free
            code.write_stubs(memory, patches.values())
            stopped = standstill.stop_all(self._space.threads)
            new = {where: patch for where, patch in patches.items() if where not in patched.patches}
            if declined := self._declined(tracee, new):
                return declined
            coverage.table.write_new(write)
            self._write_jumps(tracee, stopped, patches)
            coverage.targets.write_new(write)
        coverage.changed = set()
        self.version = self.version._replace(coverage=coverage)
        return {}

    def _declined(self, tracee: Tracee, patches: dict[LoadedPiece, Patch]) -> dict[LoadedPiece, str]:
        jumps = (jump for patch in patches.values() for jump in patch.jumps)
        edits = code.as_edits(self._space.image.mappings, jumps)
        if not (reasons := self._space.memory.check_jumps(tracee.tid, edits)):
            return {}
        return {
            where: reasons[jump.address]
            for where, patch in patches.items()
            for jump in patch.jumps
            if jump.address in reasons
        }

    def _write_jumps(
        self, tracee: Tracee, stopped: Collection[Tracee], patches: dict[LoadedPiece, Patch]
    ) -> None:
        assert self.runtime
        space = self._space
        patched = self.version.code
        jumps = [jump for patch in patches.values() for jump in patch.jumps]
        patched.recorded_jumps = tables.record_jumps(self.runtime.write, patched.recorded_jumps, jumps)
        old = [patched.patches[where] for where in patches if where in patched.patches]
        old_holes = {hole: start for patch in old for hole, start in patch.stubs.holes.items()}
        code.move_threads(stopped, old_holes)
        code.undo(space.memory, (jump for patch in old for jump in patch.jumps))
        for where, patch in patches.items():
            patched.add(where, patch)
        moves = {address: place for patch in patches.values() for address, place in patch.moves.items()}
        code.move_threads(stopped, moves)
        self.parked.redirect(stopped, moves)
        if declined := space.memory.write_jumps(tracee.tid, code.as_edits(space.image.mappings, jumps)):
            raise DeclinedError(next(iter(declined.values())))
