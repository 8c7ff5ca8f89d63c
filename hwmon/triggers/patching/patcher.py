"""Keep the jumps of one address space in step with its rules, and take them out again."""

import contextlib
import os
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch, recovery
from hwmon.kernel.editor import DeclinedError, Editor, sandbox_objection
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime import block, tables
from hwmon.kernel.runtime.block import Runtime
from hwmon.kernel.runtime.layout import C
from hwmon.kernel.runtime.tables import Probe
from hwmon.symbols.patching import CannotPatchError
from hwmon.symbols.patching.hazards import GO_OBJECTION
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers.patching import code, standstill
from hwmon.triggers.patching.code import Patch, PatchedCode
from hwmon.triggers.patching.coverage import Coverage, LoadedPiece
from hwmon.triggers.rules import Rule
from hwmon.triggers.target.address_space import AddressSpace

_SHARE_OF_A_LIMIT = 0.02
_CAP_IPC_LOCK = 14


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
    coverage: Coverage, image: ProcessImage, rules: Collection[Rule], hooks: Mapping[int, Probe]
) -> Outcome:
    outcome = Outcome({}, {})
    for address, probe in hooks.items():
        try:
            coverage.cover_hook(image, address, probe)
        except CannotPatchError as error:
            outcome.hooks[address] = str(error)
    for rule in rules:
        try:
            coverage.cover_rule(image, rule)
        except CannotPatchError as error:
            outcome.regions[rule.name] = str(error)
    for rule in (rule for rule in rules if rule.name in outcome.regions):
        with contextlib.suppress(CannotPatchError):  # `Patcher.hides` then says so.
            coverage.keep_clear(image, rule.code_points)
    return outcome


def plan_ahead(
    image: ProcessImage, pid: int, rules: Collection[Rule], hooks: Mapping[int, Probe]
) -> Coverage:
    """While a program still runs freely, so that little is left to do when it is stopped."""
    coverage = Coverage()
    cover(coverage, image, rules, hooks)
    with contextlib.suppress(DeclinedError):
        PatchedCode().lay_out(pid, coverage.plans)
    return coverage


def process_objection(space: AddressSpace, tracee: Tracee) -> str | None:
    if space.image.is_go:
        return GO_OBJECTION
    if space.has_hidden_task:
        return "it has a task that is hidden from tracers"
    if recovery.has_shadow_stack(tracee.status()):
        return "it has a shadow stack"
    if not space.image.addresses_of([arch.CLOCK_IN_VDSO]):
        return "it has no vDSO to read the clock from"
    for kind in ("net", "pid", "time"):  # For the mapper's socket and id, and the events' times.
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f"/proc/{tracee.tid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}"):
                return f"it is in another {kind} namespace than hwmon"
    may_lock_any = int(tracee.status().get("CapEff", "0"), 16) >> _CAP_IPC_LOCK & 1
    if not may_lock_any and space.image.uses(["mlockall"]) and procfs.soft_limit(tracee.tid, "locked memory"):
        return "it may lock all its memory, and hwmon's would count against its limit (ulimit -l)"
    return address_space_objection(tracee.tid, 0) or sandbox_objection(tracee, space.memory.launched)


def address_space_objection(tid: int, for_threads: int) -> str | None:
    limit = procfs.soft_limit(tid, "address space")
    if limit and C.BLOCK_SIZE + for_threads > limit * _SHARE_OF_A_LIMIT:
        return f"hwmon's memory would take over {_SHARE_OF_A_LIMIT:.0%} of what it may map (ulimit -v)"
    return None


class Patcher:
    """The methods that take a `tracee` borrow it. They raise DeclinedError or OSError if that fails."""

    def __init__(self, space: AddressSpace, inherited: Version | None = None) -> None:
        self._space = space
        self.version = inherited or Version(Coverage(), PatchedCode(), range(0))
        self.runtime: Runtime | None = None
        self.is_withdrawn = False
        self.may_be_reentered = False
        """A signal handler may return into our code at any later time."""
        self.is_restored = self._is_unmapped = False
        for area in self.areas:
            space.memory.adopt_area(area)

    @property
    def areas(self) -> list[range]:
        """Those that hold code of ours."""
        spans = self.version.code.spans
        return [*spans, self.version.block] if self.version.block else spans

    def adopt_plan(self, planned: Coverage) -> None:
        """From `plan_ahead`, before the first update."""
        self.version = self.version._replace(coverage=planned)

    def start(self, tracee: Tracee) -> Runtime:
        """A forked child has the code, and nothing else."""
        if not self.runtime:
            if not self.version.block:
                (clock,) = self._space.image.addresses_of([arch.CLOCK_IN_VDSO])
                self.version = self.version._replace(block=block.install(self._space.memory, tracee, clock))
            self.runtime = Runtime(self._space.memory, self.version.block, tracee)
        return self.runtime

    def update(self, tracee: Tracee, rules: Collection[Rule], hooks: Mapping[int, Probe]) -> Outcome:
        image = self._space.image

        def extend(coverage: Coverage) -> Outcome:
            with contextlib.suppress(CannotPatchError):
                coverage.keep_clear(image, self._space.old_stubs_resume_at)
            return cover(coverage, image, rules, hooks)

        return self._change(tracee, extend)

    def cover_target(self, tracee: Tracee, address: int) -> str | None:
        """Returns the reason if the returns of that code cannot have probes."""

        def extend(coverage: Coverage) -> Outcome:
            try:
                coverage.cover_target(self._space.image, address)
            except CannotPatchError as error:
                return Outcome({}, {address: str(error)})
            return Outcome({}, {})

        return self._change(tracee, extend).hooks.get(address)

    def hides(self, rule: Rule) -> bool:
        """Whether a breakpoint would miss one of the rule's points, which now runs only in a stub."""
        points = set(rule.code_points)
        return not all(patch.moves.keys().isdisjoint(points) for patch in self.version.code.patches.values())

    def leave_stub(self, thread: Tracee) -> None:
        """Send a stopped thread back to the program's own instruction, if that can still run there."""
        registers = thread.registers()
        if place := self.version.code.way_back(registers[arch.PC], self.is_restored):
            registers[arch.PC] = place
            thread.store_registers()

    def record_areas(self, pid: int) -> None:
        assert self.runtime
        tables.record_areas(self.runtime.write, pid, [*self.version.code.spans, *self.runtime.thread_areas])

    def withdraw(self, at_standstill: Callable[[], None] = lambda: None) -> None:
        """Restore the code, for good. It needs no new descriptor, and can be repeated after a failure."""
        if self.is_restored:
            return
        patches = self.version.code.patches.values()
        stopped = standstill.stop_all(self._space.threads) if patches else []
        was_withdrawn, self.is_withdrawn = self.is_withdrawn, True
        try:
            if not was_withdrawn:
                at_standstill()
        finally:
            with contextlib.suppress(DeclinedError):  # The process may be gone.
                if self.runtime:
                    self.runtime.switch(False)
            self._undo(stopped, patches)
            self.is_restored = True

    def lacks_jumps(self) -> bool:
        """Whether the program has dropped or replaced pages that we changed."""
        by_page = {
            j.address // PAGE_SIZE: j for patch in self.version.code.patches.values() for j in patch.jumps
        }
        return any(
            self._space.memory.read(j.address, len(j.original)) == j.original for j in by_page.values()
        )

    def unmap(self, tracee: Tracee) -> None:
        """After `withdraw`, once no thread is in our code."""
        areas = [*self.areas, *(self.runtime.thread_areas if self.runtime else ())]
        if areas and not self._is_unmapped:
            self._is_unmapped = True
            block.unmap(self._space.memory, tracee, areas)

    def _change(self, tracee: Tracee, extend: Callable[[Coverage], Outcome]) -> Outcome:
        """Each piece that the editor declines is forbidden, and the change is worked out again."""
        image, memory = self._space.image, self._space.memory
        base, patched = self.version.coverage.copy(), self.version.code.copy()
        for where in base.forget_unloaded(image):
            patched.patches.pop(where, None)
        while True:
            outcome = extend(coverage := base.copy())
            for resolver in filter(None, map(memory.word, list(coverage.resolvers_needed(image)))):
                with contextlib.suppress(CannotPatchError):
                    coverage.cover_target(image, resolver)
            self.version = self.version._replace(code=patched)  # So that no new area is forgotten.
            plans = {where: coverage.plans[where] for where in coverage.changed}
            patches = patched.map_and_lay_out(memory, tracee, plans)
            if not (declined := self._apply(tracee, coverage, patches)):
                return outcome
            if not patched.patches:  # What was planned ahead may rest on those pieces.
                base, forbidden = Coverage(), base.forbidden
                base.forbidden = forbidden
            base.forbidden |= declined

    def _apply(
        self, tracee: Tracee, coverage: Coverage, patches: dict[LoadedPiece, Patch]
    ) -> dict[LoadedPiece, str]:
        """If hwmon is killed at any point of this, each jump that is there leads to a whole stub."""
        space, memory, patched = self._space, self._space.memory, self.version.code
        has_new_targets = coverage.targets != (self.version.coverage.targets if self.version.block else {})
        if patches or has_new_targets:
            runtime = self.start(tracee)
            self.record_areas(procfs.lineage(tracee.tid).pid)
            for area in patched.areas:
                memory.write_own(area, runtime.entry.to_bytes(8, "little"))
            code.write_stubs(memory, patches.values())
            stopped = standstill.stop_all(space.threads)
            with space.traps.lifted():
                new = {where: patch for where, patch in patches.items() if where not in patched.patches}
                if declined := self._declined(tracee, new):
                    return declined
                coverage.table.write_new(runtime.write)
                self._write_jumps(tracee, stopped, patches)
            if has_new_targets:
                tables.write_targets(runtime.write, coverage.targets)
        coverage.changed = set()
        self.version = self.version._replace(coverage=coverage)
        return {}

    def _declined(self, tracee: Tracee, patches: dict[LoadedPiece, Patch]) -> dict[LoadedPiece, str]:
        jumps = (jump for patch in patches.values() for jump in patch.jumps)
        reasons = self._space.memory.check_jumps(tracee.tid, code.as_edits(self._space.image.mappings, jumps))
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
        space, patched = self._space, self.version.code
        jumps = [jump for patch in patches.values() for jump in patch.jumps]
        patched.recorded_jumps = tables.record_jumps(self.runtime.write, patched.recorded_jumps, jumps)
        old = [patched.patches[where] for where in patches if where in patched.patches]
        self._undo(stopped, old)
        patched.replaced += old
        patched.patches |= patches
        moves = {address: place for patch in patches.values() for address, place in patch.moves.items()}
        from_slots = {}
        if space.traps.originals:
            from_slots = {at: to for patch in patches.values() for at, to in patch.stubs.before.items()}
        self.may_be_reentered |= standstill.move_threads(space, stopped, moves, from_slots)
        if declined := space.memory.write_jumps(tracee.tid, code.as_edits(space.image.mappings, jumps)):
            raise DeclinedError(next(iter(declined.values())))

    def _undo(self, stopped: Collection[Tracee], patches: Collection[Patch]) -> None:
        holes = {hole: place for patch in patches for hole, place in patch.out_of_holes.items()}
        self.may_be_reentered |= standstill.move_threads(self._space, stopped, holes)
        code.undo(self._space.memory, (jump for patch in patches for jump in patch.jumps))


def restore_copy(version: Version, tid: int) -> None:
    """In a forked child that is not to be counted. Its jumps would only cost it a little time."""
    with contextlib.suppress(OSError), contextlib.closing(Editor(tid, launched=False)) as memory:
        code.undo(memory, (jump for patch in version.code.patches.values() for jump in patch.jumps))
