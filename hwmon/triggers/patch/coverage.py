"""Which probes stand at which instructions, so that every entry and exit of a region is seen.

No return address is changed. A call ends at a return instruction, of its own function or of any that it
reaches by tail calls. Where such a call is indirect, the runtime asks for its target to be covered.
"""

import contextlib
import copy
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hwmon.kernel.built.runtime_types import C
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.procfs import Mapping
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.process.file_cache import VDSO
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.process.loading import Loaded
from hwmon.triggers.patch import planning
from hwmon.triggers.patch.planning import CannotPatchError, Piece
from hwmon.triggers.patch.planning.exits import Exits
from hwmon.triggers.patch.planning.hazards import GO_OBJECTION
from hwmon.triggers.patch.planning.pieces import between
from hwmon.triggers.patch.runtime.tables import Probe, ProbeTable, TargetTable
from hwmon.triggers.patch.shortcuts import flags as cpu_flags
from hwmon.triggers.patch.shortcuts.reentry import may_reenter
from hwmon.triggers.patch.stubs import Shortcut, Shortcuts, Window
from hwmon.triggers.rules import Rule, Start

_NO_LIMIT = (1 << 64) - 1
_MOST_SITES_WITH_SHORTCUTS = 1000
"""A region with more sites gets none: working them out would take longer than they are likely to save."""
# At one instruction: what ends there, then what begins there, then where the instruction goes.
_LEAVING, _HOOKED, _CALLED, _INSIDE, _COPIED, _GOING = range(6)


class LoadedPiece(NamedTuple):
    loaded: Loaded
    piece: Piece


class Placed(NamedTuple):
    """A probe at an address of the file. Those at one address run in this tuple's order."""

    address: int
    order: tuple[int, ...]
    number: int
    takes_target: bool = False
    shortcut: tuple[Shortcut, ...] = ()
    """It holds one shortcut or none. With None in its place, probes could not be sorted."""


class PiecePlan(NamedTuple):
    """`keep` holds the addresses at which a thread must be able to go on."""

    probes: frozenset[Placed] = frozenset()
    keep: frozenset[int] = frozenset()
    windows: tuple[Window, ...] = ()
    has_exits: bool = False

    @property
    def shortcuts(self) -> Shortcuts:
        return {(each.address, each.number): each.shortcut[0] for each in self.probes if each.shortcut}

    @property
    def has_only_hooks(self) -> bool:
        return all(placed.order == (_HOOKED,) for placed in self.probes)


_NO_PLAN = PiecePlan()
_Edges = list[tuple[LoadedPiece, Placed, int]]
"""A site's entry and all of its exits, each with its kind of probe."""


class _RuleFacts:
    """What each start needs to know about all the others of its rule."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._shares_calls = rule.shares_calls
        self._points: dict[Loaded, list[int]] = {}

    def flags_of(self, start: Start) -> int:
        """The flags of the start's probe that do not depend on its code."""
        flags = C.FIRST_TASK_ONLY if self.rule.first_task_only else 0
        if start.is_openmp_body:
            flags |= C.OPENMP_BODY
        if self._shares_calls:
            flags |= C.FOLLOWS_LEADER if start.is_openmp_body else C.LEADS_WORKERS
        elif self.rule.has_slowdown_limit and self.rule.stops is None:
            flags |= C.HAS_LIMIT
        return flags

    def points_in(self, loaded: Loaded) -> list[int]:
        """All of the rule's points, in order, as addresses of that file."""
        if loaded not in self._points:
            self._points[loaded] = sorted(map(loaded.in_file, self.rule.code_points))
        return self._points[loaded]


class _Addition:
    """What is to be added as a whole, or not at all."""

    def __init__(self) -> None:
        self.probes: defaultdict[LoadedPiece, set[Placed]] = defaultdict(set)
        self.keep: defaultdict[LoadedPiece, set[int]] = defaultdict(set)
        self.with_exits: set[LoadedPiece] = set()


class Coverage:
    """The `cover` methods raise CannotPatchError, and have then changed no plan."""

    def __init__(self, counts_steps: bool = False) -> None:
        self.counts_steps = counts_steps
        """Whether instructions or branches are among the events."""
        self.plans: dict[LoadedPiece, PiecePlan] = {}
        self.changed: set[LoadedPiece] = set()
        """The pieces whose plan is new. Whoever writes the jumps takes them out."""
        self._files: dict[Loaded, tuple[Mapping, ...]] = {}
        """Those that have plans, and where their code was mapped."""
        self.table = ProbeTable()
        self.regions: dict[str | tuple[str, int], int] = {}
        """The runtime's numbers: of regions, and of OpenMP bodies that number their own calls."""
        self._names: list[str | tuple[str, int]] = []
        self.starts: dict[tuple[str, Start], LoadedPiece] = {}
        """The piece of each start that is covered."""
        self.targets = TargetTable()
        self.forbidden: dict[LoadedPiece, str] = {}
        """The pieces that the editor has declined to change, with the reason."""

    def copy(self) -> "Coverage":
        duplicate = copy.copy(self)
        duplicate.plans = dict(self.plans)
        duplicate.changed = set(self.changed)
        duplicate._files = dict(self._files)
        duplicate.table = self.table.copy()
        duplicate.regions = dict(self.regions)
        duplicate.starts = dict(self.starts)
        duplicate.targets = self.targets.copy()
        duplicate.forbidden = dict(self.forbidden)
        return duplicate

    @property
    def names(self) -> list[str | tuple[str, int]]:
        """The keys of `regions`, by number."""
        if len(self._names) != len(self.regions):
            self._names = list(self.regions)
        return self._names

    def cover_rule(self, image: ProcessImage, rule: Rule) -> None:
        if reason := _objection(rule):
            raise CannotPatchError(reason)
        new = [start for start in rule.starts if (rule.name, start) not in self.starts]
        if not (new or rule.stops):
            return
        with self._adding(image) as addition:
            facts = _RuleFacts(rule)
            pieces = {(rule.name, start): self._add_start(addition, image, facts, start) for start in new}
            for stop in rule.stops or ():
                assert isinstance(stop, int)
                leave = Probe(C.PROBE_LEAVE, region=self._region(rule.name))
                self._place(addition, *_at_entry(image, stop), (_LEAVING,), leave)
        self.starts |= pieces
        for start in new:  # This spares each body's first run the wait for us.
            if start.site and start.site.kind == "openmp":
                with contextlib.suppress(CannotPatchError):
                    self.cover_target(image, start.site.address | C.BODY_TARGET)

    def cover_hook(self, image: ProcessImage, address: int, probe: Probe) -> None:
        with self._adding(image) as addition:
            where, entry = _at_entry(image, address)
            if probe.kind in (C.PROBE_WAIT, C.PROBE_TEAM):  # It falls inside a region that begins there too.
                self._place(addition, where, entry, (_INSIDE,), probe)
                self._add_exits(addition, where)
            else:
                self._place(addition, where, entry, (_HOOKED,), probe)

    def cover_target(self, image: ProcessImage, target: int) -> None:
        """Cover the code that a tail call leads to or, with BODY_TARGET, an OpenMP body."""
        address = target & ~C.BODY_TARGET
        self.targets.put(target, is_watched=False)
        with self._adding(image) as addition:
            self._add_exits(addition, _piece(image, address)[0])
            if target & C.BODY_TARGET:
                body = Probe(C.PROBE_BODY, function=address)
                self._place(addition, *_at_entry(image, address), (_HOOKED,), body)
        self.targets.put(target, is_watched=True)

    def keep_clear(self, image: ProcessImage, addresses: Iterable[int]) -> None:
        """No window is to swallow these, since a thread may come back there from an old stub."""
        with self._adding(image) as addition:
            for address in addresses:
                with contextlib.suppress(CannotPatchError):  # What is in no piece is in no window.
                    where, in_file = _piece(image, address)
                    addition.keep[where].add(in_file)

    def has_lost_code(self, image: ProcessImage) -> bool:
        """Whether a file that has plans is no longer mapped as it was."""
        return any(image.mappings_of(loaded) != mappings for loaded, mappings in self._files.items())

    def forget_unloaded(self, image: ProcessImage) -> set[LoadedPiece]:
        gone = {where for where in self.plans if image.holder(_start_of(where)) != where.loaded}
        self._files = {loaded: now for loaded in self._files if (now := image.mappings_of(loaded))}
        if gone:
            self.plans = {where: plan for where, plan in self.plans.items() if where not in gone}
            self.changed -= gone
            self.starts = {key: where for key, where in self.starts.items() if where not in gone}
            self.targets.clear()
        return gone

    def resolvers_needed(self, image: ProcessImage) -> Iterator[int]:
        """A call that is bound lazily leaves its PLT entry through the loader. These words say where.

        That of a new library is still empty, so every file's is given.
        """
        if not any(planning.is_plt(where.loaded.binary, where.piece) for where in self.changed):
            return
        for loaded in filter(None, {image.holder(mapping.start) for mapping in image.mappings}):
            if slot := planning.lazy_resolver_slot(loaded.binary):
                yield loaded.in_process(slot)

    @contextlib.contextmanager
    def _adding(self, image: ProcessImage) -> Iterator[_Addition]:
        addition = _Addition()
        plans = {}
        try:
            yield addition
            for where in dict.fromkeys([*addition.probes, *addition.keep, *addition.with_exits]):
                old = self.plans.get(where)
                if (plan := self._extended(where, old or _NO_PLAN, addition)) != old:
                    plans[where] = plan
        except DeclinedError as error:
            raise CannotPatchError(str(error)) from None
        except DAMAGE:
            raise CannotPatchError("its file is damaged") from None
        self.changed.update(plans)
        self.plans |= plans
        for loaded, _ in plans:
            if loaded not in self._files:
                self._files[loaded] = image.mappings_of(loaded)

    def _extended(self, where: LoadedPiece, old: PiecePlan, addition: _Addition) -> PiecePlan:
        probes = old.probes.union(addition.probes.get(where, ()))
        keep = old.keep.union(addition.keep.get(where, ()))
        windows = old.windows
        if probes and where in self.forbidden:
            raise CannotPatchError(self.forbidden[where])
        if len(probes) > len(old.probes) or len(keep) > len(old.keep):
            if windows and where not in self.changed:  # Its old stubs may be in use.
                keep |= {window.end for window in windows}
            points = frozenset([placed.address for placed in probes])
            windows = planning.plan_windows(where.loaded.binary, where.piece, points, keep)
        return PiecePlan(probes, keep, windows, old.has_exits or where in addition.with_exits)

    def _region(self, key: str | tuple[str, int]) -> int:
        if len(self.regions) >= C.MOST_REGIONS and key not in self.regions:
            raise CannotPatchError(f"hwmon has room for {C.MOST_REGIONS:,} regions")
        return self.regions.setdefault(key, len(self.regions))

    def _place(
        self, addition: _Addition, where: LoadedPiece, address: int, order: tuple[int, ...], probe: Probe
    ) -> int:
        number = self.table.number(probe)
        addition.probes[where].add(Placed(address, order, number, probe.kind == C.PROBE_JUMP))
        return number

    def _add_start(
        self, addition: _Addition, image: ProcessImage, facts: _RuleFacts, start: Start
    ) -> LoadedPiece:
        """Returns the piece that it is in."""
        assert isinstance(start.point, int) and start.site
        rule = facts.rule
        region = self._region(rule.name)
        flags = facts.flags_of(start)
        numbering = self._region((rule.name, start.point)) if flags & C.FOLLOWS_LEADER else region
        may_shortcut = flags == C.HAS_LIMIT and region < C.MOST_SLOTS and not (rule.skip or rule.limit)
        may_shortcut &= len(rule.starts) <= _MOST_SITES_WITH_SHORTCUTS
        last = _NO_LIMIT if rule.limit is None else min(rule.skip + rule.limit, _NO_LIMIT)
        probe = functools.partial(
            Probe,
            region=region,
            numbering=numbering,
            function=start.point,
            first_call=min(rule.skip, last),
            end_call=last,
        )
        where, entry = _at_entry(image, start.point)
        if rule.stops is not None:
            self._place(addition, where, entry, (_CALLED,), probe(C.PROBE_SPAN, flags))
            return where
        if start.exits is not None:
            self._add_copy(addition, image, start, probe(C.PROBE_COPY, flags), may_shortcut)
            return where
        self._add_exits(addition, where)
        entries = facts.points_in(where.loaded)
        if _may_jump_to(where, entries):
            flags |= C.JUMPS_AWAY
        binary = where.loaded.binary
        function = where.loaded.in_file(start.point)
        if planning.loops_to_entry(binary, where.piece, function):
            flags |= C.LOOPS_TO_ENTRY
        number = self._place(addition, where, entry, (_CALLED,), probe(C.PROBE_CALL, flags))
        if may_shortcut and (returns := self._own_returns(where, region)):
            edges = [(where, Placed(entry, (_CALLED,), number), C.PROBE_CALL)]
            edges += ((where, Placed(address, (_GOING,), 0), C.PROBE_RETURN) for address in returns)
            if _allow_shortcuts(edges):
                is_simple = not may_reenter(binary, where.piece, function, entries)
                _add_shortcuts(addition, Shortcut(0, region, self.counts_steps, is_simple), edges)
        return where

    def _own_returns(self, where: LoadedPiece, region: int) -> tuple[int, ...]:
        """A function's returns, if it has no other way out, and no other region's shortcuts are at them."""
        taken = self.plans[where].shortcuts.values() if where in self.plans else ()
        if any(each.kind == C.PROBE_RETURN and each.region != region for each in taken):
            return ()
        own, *further = _exits_from(where)
        return () if own.jumps or any(exits.jumps or exits.returns for exits in further) else own.returns

    def _add_copy(
        self, addition: _Addition, image: ProcessImage, start: Start, probe: Probe, may_shortcut: bool
    ) -> None:
        """Of two copies that begin at one instruction, the outer begins first. It also ends last."""
        assert isinstance(start.point, int) and start.site
        exits = [point for point in start.exits or () if isinstance(point, int)]
        depth = start.site.depth
        where, entry = _at_entry(image, start.point)
        number = self._place(addition, where, entry, (_COPIED, depth), probe)
        edges = [(where, Placed(entry, (_COPIED, depth), number), C.PROBE_COPY)]
        leave = Probe(C.PROBE_LEAVE, region=probe.region, entry=number)
        order = (_LEAVING, -depth, -number)
        for where, address in (_at_entry(image, point) for point in exits):
            placed = Placed(address, order, self._place(addition, where, address, order, leave))
            edges.append((where, placed, C.PROBE_LEAVE))
        if may_shortcut and exits and _allow_shortcuts(edges):
            _add_shortcuts(addition, Shortcut(0, probe.region, self.counts_steps), edges)

    def _add_exits(self, addition: _Addition, first: LoadedPiece) -> None:
        for piece, exits in planning.exits_onward(first.loaded.binary, first.piece).items():
            where = LoadedPiece(first.loaded, piece)
            if where in addition.with_exits or (where in self.plans and self.plans[where].has_exits):
                continue
            addition.with_exits.add(where)
            addition.probes[where].update([Placed(address, (_GOING,), 0) for address in exits.returns])
            for address in exits.jumps:
                jump = Probe(
                    C.PROBE_JUMP, function=_start_of(where), function_size=where.piece.end - where.piece.start
                )
                self._place(addition, where, address, (_GOING,), jump)


def _allow_shortcuts(edges: _Edges) -> bool:
    """A shortcut changes the CPU's flags, and a site has one at all of its edges or at none."""
    return all(cpu_flags.are_unused(at.loaded.binary, at.piece, placed.address) for at, placed, _ in edges)


def _add_shortcuts(addition: _Addition, shortcut: Shortcut, edges: _Edges) -> None:
    for where, (address, order, number, takes_target, _), kind in edges:
        of_its_kind = Shortcut(kind, *shortcut[1:])
        addition.probes[where].add(Placed(address, order, number, takes_target, (of_its_kind,)))


def _objection(rule: Rule) -> str | None:
    points = [*(start.point for start in rule.starts), *(rule.stops or ())]
    if not all(isinstance(point, int) for point in points):
        return "it starts or stops at an access to data"
    if rule.open_at_birth:
        return "it is open from the program's first instruction"
    if rule.stops and any(start.point in rule.stops for start in rule.starts):
        return "it starts and stops at one instruction"
    return None


def _may_jump_to(first: LoadedPiece, entries: Sequence[int]) -> bool:
    """Whether tail calls can lead from a piece to one of these addresses of its file, which are in order."""
    return any(
        exits.jumps or any(between(entries, to, to + 1) for to in exits.leads_to)
        for exits in _exits_from(first)
    )


def _exits_from(first: LoadedPiece) -> Iterable[Exits]:
    return planning.exits_onward(first.loaded.binary, first.piece).values()


def _start_of(where: LoadedPiece) -> int:
    return where.loaded.in_process(where.piece.start)


def _piece(image: ProcessImage, address: int) -> tuple[LoadedPiece, int]:
    loaded = image.holder(address)
    if not loaded or loaded.binary.path == VDSO:
        raise CannotPatchError(f"the code at {address:#x} is not that of a file")
    if loaded.binary.is_go:
        raise CannotPatchError(GO_OBJECTION)
    if not image.is_whole(loaded):
        raise CannotPatchError(f"the program has mapped {loaded.binary.name} by itself")
    in_file = loaded.in_file(address)
    return LoadedPiece(loaded, planning.piece_at(loaded.binary, in_file)), in_file


def _at_entry(image: ProcessImage, address: int) -> tuple[LoadedPiece, int]:
    where, in_file = _piece(image, address)
    return where, planning.entry_point(where.loaded.binary, in_file)
