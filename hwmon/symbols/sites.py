"""What a search returns. Addresses are those of the running process, except in a `FoundCode`."""

from collections.abc import Iterable
from typing import NamedTuple

from hwmon.result import Note, Status, worst
from hwmon.symbols.binary import Binary


class CodeSite(NamedTuple):
    """A place where a thread enters the code that the user named.

    A function, clone, openmp, coroutine or ifunc site is entered by a call and lasts until it returns.
    An inline site is over when the thread is about to execute one of its `exits`, which may be the
    entry of the next copy. A line or address site is a point. A lookup gives an ifunc site at
    its resolver.
    """

    address: int
    symbol: str
    object: str
    kind: str
    exits: tuple[int, ...] = ()
    status: Status = Status.COUNTED


class Match(NamedTuple):
    """One region's sites, unique by address. If there are none, the notes say why."""

    name: str
    sites: tuple[CodeSite, ...]
    status: Status
    notes: tuple[Note, ...]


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


class FoundCode:
    """One region's sites in one file, at the file's addresses. `labels` are its functions, for the user."""

    def __init__(self, binary: Binary, name: str) -> None:
        self.binary = binary
        self.name = name
        self.sites: dict[int, CodeSite] = {}
        self.labels: list[str] = []
        self.notes: list[Note] = []
        self.status = Status.COUNTED

    def add(
        self, address: int, symbol: str, kind: str, exits: Iterable[int] = (), status: Status = Status.COUNTED
    ) -> None:
        site = CodeSite(address, symbol, self.binary.path, kind, tuple(sorted(exits)), status)
        self.sites.setdefault(address, site)

    def note(self, code: str, message: str, status: Status = Status.COUNTED) -> None:
        self.notes.append(Note(code, message))
        self.status = worst(self.status, status)

    def of_kind(self, *kinds: str) -> list[CodeSite]:
        return [site for site in self.sites.values() if site.kind in kinds]
