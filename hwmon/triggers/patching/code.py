"""The stubs in one process, and the jumps that lead to them."""

import copy
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from hwmon.kernel import editor, procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import AREA_SIZE, DeclinedError, Editor, FileCode
from hwmon.kernel.jumps import OutOfReachError, Stubs, assemble
from hwmon.kernel.ptrace import Tracee
from hwmon.kernel.runtime.tables import WrittenJump
from hwmon.triggers.patching.coverage import LoadedPiece, PiecePlan

_AREA = 8 * AREA_SIZE
"""Its first word holds the runtime's entry, which an arm64 stub can load from at most 1 MB away."""
_ALIGNMENT = 16
_TRIES = 5


class Patch(NamedTuple):
    """One piece's stubs. `moves` says where a thread must go that stands in the code that they replace.

    `copied` has the instructions of the loops that are both in a stub and, unchanged, in the program.
    """

    plan: PiecePlan
    at: int
    stubs: Stubs
    jumps: tuple[WrittenJump, ...]
    moves: dict[int, int]
    copied: set[int]

    @property
    def out_of_holes(self) -> dict[int, int]:
        return {hole: self.stubs.before[start] for hole, start in self.stubs.holes.items()}


@functools.lru_cache(maxsize=1 << 14)
def _patch(bias: int, plan: PiecePlan, at: int, area: int) -> Patch:
    """Cached, because an attach works it all out once before it stops the program."""
    probes = defaultdict(list)
    for placed in sorted(plan.probes):
        probes[placed.address].append(placed.number)
    with_target = {placed.address for placed in plan.probes if placed.takes_target}
    stubs = assemble(plan.windows, probes, with_target, bias, at, area)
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
    return Patch(plan, at, stubs, jumps, moves, copied)


class PatchedCode:
    """Stubs are never overwritten, since a thread may be in any of them."""

    def __init__(self) -> None:
        self.patches: dict[LoadedPiece, Patch] = {}
        self.replaced: list[Patch] = []
        self.areas: dict[int, int] = {}
        """Where each area starts, and where its free part does."""
        self.recorded_jumps = 0

    def copy(self) -> "PatchedCode":
        twin = copy.copy(self)
        twin.patches, twin.replaced, twin.areas = dict(self.patches), list(self.replaced), dict(self.areas)
        return twin

    def map_and_lay_out(
        self, memory: Editor, tracee: Tracee, plans: dict[LoadedPiece, PiecePlan]
    ) -> dict[LoadedPiece, Patch]:
        """Another thread may take the place of a new area first."""
        for _ in range(_TRIES):
            trial = self.copy()
            patches = trial.lay_out(tracee.tid, plans)
            for area in trial.areas.keys() - self.areas.keys():
                start = memory.map_area(tracee, area, _AREA, at=area)
                self.areas[start] = start + _ALIGNMENT
            if trial.areas.keys() == self.areas.keys():
                self.areas = trial.areas
                return patches
        raise DeclinedError("it has no room for hwmon's code")

    def lay_out(self, tid: int, plans: dict[LoadedPiece, PiecePlan]) -> dict[LoadedPiece, Patch]:
        """This chooses new areas where it needs them, and maps none."""
        patches = {}
        for where in sorted(plans, key=lambda where: (where.loaded.bias, where.piece)):
            plan, old = plans[where], self.patches.get(where)
            is_unchanged = old and (old.plan.probes, old.plan.windows) == (plan.probes, plan.windows)
            if plan.windows and not is_unchanged:
                patches[where] = self._lay_out_one(tid, where, plan)
        return patches

    def _lay_out_one(self, tid: int, where: LoadedPiece, plan: PiecePlan) -> Patch:
        near = where.loaded.in_process(where.piece.start)
        for area in self.areas:
            if abs(area - near) < arch.BRANCH_REACH and (patch := self._try_area(area, where, plan)):
                return patch
        for gap in editor.free_areas(tid, near, _AREA):
            area = gap
            while area in self.areas:  # It is ours already, and not mapped yet.
                area -= _AREA
            self.areas[area] = area + _ALIGNMENT
            if patch := self._try_area(area, where, plan):
                return patch
            del self.areas[area]
        raise DeclinedError(f"there is no room for hwmon's code near {where.loaded.binary.name}")

    def _try_area(self, area: int, where: LoadedPiece, plan: PiecePlan) -> Patch | None:
        try:
            patch = _patch(where.loaded.bias, plan, self.areas[area], area)
        except OutOfReachError:
            return None
        end = patch.at + len(patch.stubs.code)
        if end > area + _AREA:
            return None
        self.areas[area] = end + -end % _ALIGNMENT
        return patch

    @property
    def spans(self) -> list[range]:
        return [range(area, area + _AREA) for area in self.areas]

    def patch_of(self, address: int) -> Patch | None:
        """The one that has moved the instruction at an address."""
        return next((patch for patch in self.patches.values() if address in patch.stubs.before), None)

    def patch_at(self, stub_address: int) -> Patch | None:
        patches = (*self.patches.values(), *self.replaced)
        return next(
            (patch for patch in patches if 0 <= stub_address - patch.at < len(patch.stubs.code)), None
        )

    def origin_of(self, address: int) -> int:
        """The program's own address, for one that may be in a stub."""
        if not (patch := self.patch_at(address)):
            return address
        return next((own for own, place in patch.stubs.before.items() if place == address), address)

    def way_back(self, stub_address: int, is_restored: bool) -> int | None:
        """The program's own instruction, for a thread in a stub that may go on there instead."""
        patch = self.patch_at(stub_address)
        if not (patch and (address := patch.stubs.origins.get(stub_address))):
            return None
        latest = self.patch_of(address)
        return address if is_restored or (latest and address in latest.copied) else None

    def as_patched(self, address: int, file_code: FileCode) -> FileCode | None:
        """What a trap instruction must expect at an address. None if no thread comes there any more."""
        code = bytearray(file_code.code)
        for where, patch in self.patches.items():
            if where.piece.start - len(code) < where.loaded.in_file(address) < where.piece.end + 64:
                if address in patch.moves:
                    return None
                for jump in patch.jumps:
                    for at, byte in enumerate(jump.written, jump.address - address):
                        if 0 <= at < len(code):
                            code[at] = byte
        return file_code._replace(code=bytes(code))


def write_stubs(memory: Editor, patches: Iterable[Patch]) -> None:
    """Neighbours go in one write."""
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
    in_order, edits, mapping = sorted(mappings), [], None
    for address, original, written, _ in jumps:
        if not (mapping and mapping.start <= address < mapping.end):
            mapping = procfs.mapping_at(in_order, address)
        place = (mapping.inode, mapping.offset_of(address)) if mapping else (0, -1)
        edits.append((address, FileCode(*place, original), written))
    return edits


def undo(memory: Editor, jumps: Iterable[WrittenJump]) -> list[WrittenJump]:
    """In the reverse of the order given. Returns those that were not there."""
    return [j for j in reversed(list(jumps)) if not memory.replace_code(j.address, j.written, j.original)]
