"""What a lookup returns. Addresses are those of the running process."""

from typing import NamedTuple

from hwmon.result import Note, Status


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
