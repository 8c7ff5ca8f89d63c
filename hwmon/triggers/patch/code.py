"""The stubs in one process, and the jumps that lead to them."""

import contextlib
import copy
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from hwmon.kernel import editor, procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError, Editor, FileCode
from hwmon.kernel.libc import PAGE_SIZE, retry
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.slow_work import SlowWork
from hwmon.triggers.patch.coverage import LoadedPiece, PiecePlan
from hwmon.triggers.patch.runtime.tables import WrittenJump
from hwmon.triggers.patch.stubs import Detour, OutOfReachError, Stubs, Window, areas, machine

_ALIGNMENT = 16
_TRIES = 5
_ASSEMBLING = "Assembling the probes"
_ROOM_WORTH_TRYING = 4096
"""With less, an area counts as full once a patch has failed to fit. Each try assembles the patch."""


class Patch(NamedTuple):
    """One piece's stubs. `moves` says where a thread must go that stands in the code that they replace.

    `copied` has the instructions of the loops that are both in a stub and, unchanged, in the program.
    """

    plan: PiecePlan
    bias: int
    area: int
    at: int
    stubs: Stubs
    jumps: tuple[WrittenJump, ...]
    moves: dict[int, int]
    copied: set[int]

    @property
    def moved_pages(self) -> set[int]:
        return {address // PAGE_SIZE for address in self.stubs.before}

    @property
    def stub_pages(self) -> range:
        return range(self.at // PAGE_SIZE, (self.at + len(self.stubs.code) - 1) // PAGE_SIZE + 1)

    def instruction_at(self, stub_address: int) -> int:
        """The program's instruction that this part of a stub is for."""
        begun = ((place, address) for address, place in self.stubs.before.items() if place <= stub_address)
        return max(begun)[1]

    def window_to_finish(self, stub_address: int, is_restored: bool) -> Window:
        """The window that a thread at this address needs a detour for.

        A restored instruction can run in its own place, unless it has begun.
        """
        starts = ((self.stubs.before[window.start + self.bias], window) for window in self.plan.windows)
        window = max(each for each in starts if each[0] <= stub_address)[1]
        has_begun = stub_address > self.stubs.after[window.start + self.bias]
        return machine.with_probes_alone(window) if is_restored and not has_begun else window

    def detour(self, window: Window, at: int, signal_mask: int) -> Detour:
        return machine.assemble_detour(
            window, *_probes_of(self.plan), self.bias, at, self.area, signal_mask, self.plan.shortcuts
        )

    @property
    def holes_in_padding(self) -> set[int]:
        moved = [range(w.start + self.bias, w.end + self.bias) for w in self.plan.windows]
        return {hole for hole in self.stubs.holes if not any(hole in window for window in moved)}


def _probes_of(plan: PiecePlan) -> tuple[dict[int, list[int]], set[int]]:
    """The numbers at each address, and the addresses whose probes need the target of a jump."""
    probes = defaultdict[int, list[int]](list)
    for placed in sorted(plan.probes):
        if placed.number not in probes[placed.address]:  # It is there again for its shortcut.
            probes[placed.address].append(placed.number)
    return probes, {placed.address for placed in plan.probes if placed.takes_target}


@functools.lru_cache(maxsize=1 << 16)
def _patch(bias: int, plan: PiecePlan, at: int, area: int) -> Patch:
    """Cached, because an attach works it all out once before it stops the program."""
    stubs = machine.assemble(plan.windows, *_probes_of(plan), bias, at, area, plan.shortcuts)
    ends = {
        place + bias: w.end + bias
        for w in plan.windows
        for place in (w.start, w.jump_at)
        if place is not None
    }
    jumps = tuple(WrittenJump(address, old, new, ends.get(address, 0)) for address, old, new in stubs.jumps)
    entered = {window.start + bias for window in plan.windows if window.jump_at is not None}
    moves = {address: place for address, place in stubs.before.items() if address not in entered}
    copied = {step.address + bias for window in plan.windows for step in window.moved if step.is_copy}
    return Patch(plan, bias, area, at, stubs, jumps, moves, copied)


class _ByPage(dict[int, tuple[Patch, ...]]):
    """The patches that concern each page. A copy shares the tuples."""

    def add(self, patch: Patch, pages: Iterable[int]) -> None:
        for page in pages:
            self[page] = (*self.get(page, ()), patch)

    def remove(self, patch: Patch, pages: Iterable[int]) -> None:
        for page in pages:
            self[page] = tuple(other for other in self[page] if other is not patch)

    def near(self, address: int) -> tuple[Patch, ...]:
        return self.get(address // PAGE_SIZE, ())


class PatchedCode:
    """Stubs are never overwritten, since a thread may be in any of them."""

    def __init__(self) -> None:
        self.patches: dict[LoadedPiece, Patch] = {}
        self._by_moved_code = _ByPage()
        self._by_stubs = _ByPage()
        """This one also has the patches that have been replaced."""
        self.areas: dict[int, int] = {}
        """Where each area starts, and where its free part does."""
        self._full_areas: frozenset[int] = frozenset()
        self.holes: dict[int, int] = {}
        """From each hole of the present patches to the start of its window."""
        self.recorded_jumps = 0
        self._old_stubs: dict[int, tuple[int, bytes]] = {}
        """In an earlier hwmon's areas: where the stubs that we have not reused begin, and their code."""

    def copy(self) -> "PatchedCode":
        duplicate = copy.copy(self)
        duplicate.patches = dict(self.patches)
        duplicate._by_moved_code = _ByPage(self._by_moved_code)
        duplicate._by_stubs = _ByPage(self._by_stubs)
        duplicate.holes = dict(self.holes)
        duplicate.areas = dict(self.areas)
        duplicate._old_stubs = dict(self._old_stubs)
        return duplicate

    def add(self, where: LoadedPiece, patch: Patch) -> None:
        """The patch takes the place of any that the piece has."""
        self._take_out(where)
        self.patches[where] = patch
        self.holes |= patch.stubs.holes
        self._by_moved_code.add(patch, patch.moved_pages)
        self._by_stubs.add(patch, patch.stub_pages)

    def forget(self, where: LoadedPiece) -> None:
        """Drop the patch of a piece that is no longer mapped."""
        if patch := self._take_out(where):
            self._by_stubs.remove(patch, patch.stub_pages)

    def _take_out(self, where: LoadedPiece) -> Patch | None:
        if patch := self.patches.pop(where, None):
            self._by_moved_code.remove(patch, patch.moved_pages)
            for hole, start in patch.stubs.holes.items():
                if self.holes.get(hole) == start:
                    del self.holes[hole]
        return patch

    def adopt_old_areas(self, memory: Editor, tracee: Tracee) -> None:
        """Take over the areas that an earlier hwmon has left, where they can have their full size again."""
        for area, free in areas.find(memory, procfs.mappings(tracee.tid)):
            if len(area) < areas.SIZE and memory.map_at(tracee, range(area.stop, area.start + areas.SIZE)):
                memory.adopt_area(range(area.start, area.start + areas.SIZE))
                self.areas[area.start] = free
                first = area.start + areas.STUBS_AT
                self._old_stubs[area.start] = first, memory.read(first, free - first)

    def map_and_lay_out(
        self, memory: Editor, tracee: Tracee, plans: dict[LoadedPiece, PiecePlan], work: SlowWork
    ) -> dict[LoadedPiece, Patch]:
        """Assemble the patches, and map the areas that they need.

        Another thread may take an area's place first, so this tries several times.
        """
        for _ in range(_TRIES):
            trial = copy.copy(self)
            trial.areas = dict(self.areas)
            trial._old_stubs = dict(self._old_stubs)
            with work.watched(_ASSEMBLING):
                patches = trial.lay_out(tracee.tid, plans, work)
            for area in trial.areas.keys() - self.areas.keys():
                start = memory.map_area(tracee, area, areas.SIZE, at=area)
                self.areas[start] = start + areas.STUBS_AT
            if trial.areas.keys() == self.areas.keys():
                self.areas = trial.areas
                self._full_areas = trial._full_areas
                self._old_stubs = trial._old_stubs
                return patches
        raise DeclinedError("it has no room for hwmon's code")

    def lay_out(
        self, tid: int, plans: dict[LoadedPiece, PiecePlan], work: SlowWork
    ) -> dict[LoadedPiece, Patch]:
        """This chooses new areas where it needs them, and maps none."""
        patches = {}
        in_order = sorted(plans, key=lambda where: (where.loaded.bias, where.piece))
        for where in work.each(_ASSEMBLING, in_order):
            plan = plans[where]
            old = self.patches.get(where)
            is_unchanged = old and (old.plan.probes, old.plan.windows) == (plan.probes, plan.windows)
            if plan.windows and not is_unchanged:
                patches[where] = self._lay_out_one(tid, where, plan)
        return patches

    def _lay_out_one(self, tid: int, where: LoadedPiece, plan: PiecePlan) -> Patch:
        near = where.loaded.in_process(where.piece.start)
        for area in self.areas:
            may_fit = area not in self._full_areas and abs(area - near) < arch.BRANCH_REACH
            if may_fit and (patch := self._try_area(area, where, plan)):
                return patch
        for gap in editor.free_areas(tid, near, areas.SIZE):
            area = gap
            while area in self.areas:  # It is ours already, and not mapped yet.
                area -= areas.SIZE
            self.areas[area] = area + areas.STUBS_AT
            if patch := self._try_area(area, where, plan):
                return patch
            del self.areas[area]
        raise DeclinedError(f"there is no room for hwmon's code near {where.loaded.binary.name}")

    def _try_area(self, area: int, where: LoadedPiece, plan: PiecePlan) -> Patch | None:
        try:
            if patch := self._reuse(area, where, plan):
                return patch
            patch = _patch(where.loaded.bias, plan, self.areas[area], area)
        except OutOfReachError:
            return None
        end = patch.at + len(patch.stubs.code)
        if end > area + areas.DETOURS_AT:
            if area + areas.DETOURS_AT - patch.at < _ROOM_WORTH_TRYING:
                self._full_areas |= {area}
            return None
        self.areas[area] = end + -end % _ALIGNMENT
        return patch

    def _reuse(self, area: int, where: LoadedPiece, plan: PiecePlan) -> Patch | None:
        """The same command makes the same stubs in the same order, so attaching again takes no more room."""
        if area not in self._old_stubs:
            return None
        at, old = self._old_stubs[area]
        patch = _patch(where.loaded.bias, plan, at, area)
        if not old.startswith(machine.disarm(patch.stubs.code)):
            del self._old_stubs[area]
            return None
        size = len(patch.stubs.code) + -len(patch.stubs.code) % _ALIGNMENT
        self._old_stubs[area] = at + size, old[size:]
        return patch

    @property
    def spans(self) -> list[range]:
        return [range(area, area + areas.SIZE) for area in self.areas]

    @property
    def jumps(self) -> Iterator[WrittenJump]:
        return (jump for patch in self.patches.values() for jump in patch.jumps)

    def is_in_an_area(self, address: int) -> bool:
        return any(0 <= address - area < areas.SIZE for area in self.areas)

    def patch_of(self, address: int) -> Patch | None:
        """The patch that has moved the instruction at an address."""
        patches = self._by_moved_code.near(address)
        return next((each for each in patches if address in each.stubs.before), None)

    def patch_at(self, stub_address: int) -> Patch | None:
        patches = self._by_stubs.near(stub_address)
        return next((each for each in patches if 0 <= stub_address - each.at < len(each.stubs.code)), None)

    def way_back(self, address: int, is_restored: bool) -> int | None:
        """The program's own instruction, for a thread in a stub or a hole that may go on there instead."""
        if not self.is_in_an_area(address):
            return None if is_restored else self.holes.get(address)
        if not (patch := self.patch_at(address)):
            return None
        own = patch.instruction_at(address)
        is_before_its_probes = address == patch.stubs.before[own]
        if is_restored:
            return own if is_before_its_probes or address in patch.stubs.origins else None
        latest = self.patch_of(own)
        if latest and own in latest.copied and address in patch.stubs.origins:
            return own
        return own if is_before_its_probes and latest and own not in latest.moves else None


def move_threads(stopped: Iterable[Tracee], moves: Mapping[int, int]) -> None:
    """Send each thread that stands at a key to its value."""
    for thread in stopped if moves else ():
        with contextlib.suppress(ProcessLookupError):
            registers = retry(thread.registers)
            if place := moves.get(registers[arch.PC]):
                registers[arch.PC] = place
                retry(thread.store_registers)


def write_stubs(memory: Editor, patches: Iterable[Patch]) -> None:
    """Write the patches' stubs into their areas. Neighbours go in one write."""
    runs: list[tuple[int, bytearray]] = []
    for patch in sorted(patches, key=lambda patch: patch.at):
        if not runs or patch.at - runs[-1][0] - len(runs[-1][1]) >= _ALIGNMENT:
            runs.append((patch.at, bytearray()))
        start, code = runs[-1]
        code += bytes(patch.at - start - len(code)) + patch.stubs.code
    for start, code in runs:
        memory.write_own(start, bytes(code))


def as_edits(mappings: Collection[procfs.Mapping], jumps: Iterable[WrittenJump]) -> list[editor.Jump]:
    """`mappings` are those from which the symbols came."""
    in_order = sorted(mappings)
    edits = []
    mapping = None
    for address, original, written, _ in jumps:
        if not (mapping and mapping.start <= address < mapping.end):
            mapping = procfs.mapping_at(in_order, address)
        place = (mapping.inode, mapping.offset_of(address)) if mapping else (0, -1)
        edits.append((address, FileCode(*place, original), written))
    return edits


def undo(memory: Editor, jumps: Iterable[WrittenJump]) -> None:
    """Put the original code back under those jumps that are there, in the reverse of the order given."""
    memory.replace_each((jump.address, jump.written, jump.original) for jump in reversed(list(jumps)))
