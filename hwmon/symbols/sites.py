"""What a search returns. Addresses are those of the running process, except in a `FoundCode`."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from hwmon.result import Note, Status, worst
from hwmon.symbols.binary import Binary
from hwmon.symbols.dwarf.entries import Entry
from hwmon.symbols.elf.symbol_table import Symbol


class CopyCode(NamedTuple):
    """An inlined copy in the function `host`, as sets of instructions at the file's addresses.

    `own` is what debug information credits to it. Of that, `core` are its calls and loops, and `work` also
    its stores. `code` is what counts as inside it, from `entries` on. `onward` pairs each jump to the
    function's own .part with an instruction at which that ends.
    """

    binary: Binary
    host: Symbol
    origin: Entry
    own: frozenset[int]
    core: frozenset[int]
    work: frozenset[int]
    code: frozenset[int]
    entries: frozenset[int]
    onward: frozenset[tuple[int, int]] = frozenset()


class CodeSite(NamedTuple):
    """A place where a thread enters the code that the user named.

    A function, clone, openmp, coroutine or ifunc site is entered by a call and lasts until it returns.
    An inline site is over when the thread is about to execute one of its `exits`, which may be the
    entry of the next copy. A line or address site is a point. A lookup gives an ifunc site at
    its resolver. `bias` is what has been added to the file's addresses.
    """

    address: int
    symbol: str
    object: str
    kind: str
    exits: tuple[int, ...] = ()
    status: Status = Status.COUNTED
    copy: CopyCode | None = None
    bias: int = 0

    @property
    def depth(self) -> int:
        """Of two copies that begin or end at one instruction, the deeper is inside the other."""
        return sum(1 for _ in self.copy.origin.ancestors()) if self.copy else 0

    def moved(self, distance: int) -> "CodeSite":
        exits = tuple(address + distance for address in self.exits)
        return self._replace(address=self.address + distance, exits=exits, bias=self.bias + distance)


class LeftOut(Enum):
    """Why a glob does not take a function, or a part of it."""

    EXCLUDED = auto()
    ONLY_INLINED = auto()
    BRIEF = auto()


class Match(NamedTuple):
    """One region's sites, unique by address. If there are none, `left_out` or the notes say why.

    `excluded_by` holds the exclusions that matched, as typed. Without `has_calls`, the times that a thread
    enters the sites need not be the function's calls.
    """

    name: str
    sites: tuple[CodeSite, ...]
    status: Status
    notes: tuple[Note, ...]
    left_out: frozenset[LeftOut] = frozenset()
    excluded_by: frozenset[str] = frozenset()
    has_calls: bool = True


class Variable(NamedTuple):
    """`size` is 0 if it is unknown."""

    address: int
    size: int
    symbol: str
    object: str


class Flow(NamedTuple):
    """How a function ends.

    `jumps_away`: it may leave without executing one of its `returns`.
    `reenters`: a branch inside it goes back to its entry.
    """

    returns: tuple[int, ...]
    jumps_away: bool
    reenters: bool


class FoundCode(msgspec.Struct, eq=False, array_like=True):
    """One region's sites in one file, at the file's addresses. `labels` are its functions, for the user."""

    binary: Binary
    name: str
    sites: dict[int, CodeSite] = msgspec.field(default_factory=dict)
    labels: list[str] = msgspec.field(default_factory=list)
    notes: list[Note] = msgspec.field(default_factory=list)
    status: Status = Status.COUNTED
    has_calls: bool = True
    left_out: set[LeftOut] = msgspec.field(default_factory=set)
    excluded_by: set[str] = msgspec.field(default_factory=set)

    def add(
        self,
        address: int,
        symbol: str,
        kind: str,
        exits: Iterable[int] = (),
        status: Status = Status.COUNTED,
        copy: CopyCode | None = None,
    ) -> None:
        site = CodeSite(address, symbol, self.binary.path, kind, tuple(sorted(exits)), status, copy)
        self.sites.setdefault(address, site)

    def note(self, code: str, message: str, status: Status = Status.COUNTED) -> None:
        self.notes.append(Note(code, message))
        self.status = worst(self.status, status)

    def of_kind(self, *kinds: str) -> list[CodeSite]:
        return [site for site in self.sites.values() if site.kind in kinds]
