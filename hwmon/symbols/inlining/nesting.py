"""Make the inlined copies that are counted together nest as they do in the source.

An optimiser interleaves the instructions of neighbouring copies, so their edges, each found by itself, may
cross. Here every copy grows to hold the copies that debug information puts inside it, and each instruction
goes to only one of several neighbours. A thread is then inside a copy only while it is inside its caller.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from hwmon.result import Status, worst
from hwmon.symbols.binary import Binary
from hwmon.symbols.cache.remembered import remembered
from hwmon.symbols.code.graph import graph_of
from hwmon.symbols.dwarf.encoding import At
from hwmon.symbols.dwarf.entries import Entry
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.inlining.calls import tells_calls
from hwmon.symbols.inlining.edges import Stretch, stretches_of
from hwmon.symbols.sites import CopyCode, Match


def nest_copies(matches: Sequence[Match]) -> list[Match]:
    """The matches with the final sites of their copies, and with whether those tell the calls."""
    hosts: dict[object, dict[Entry, CopyCode]] = {}
    for site in (site for match in matches for site in match.sites):
        if copy := site.copy:
            hosts.setdefault((copy.binary, copy.host, site.bias), {}).setdefault(copy.origin, copy)
    placed = {host: _place(tuple(copies.values())) for host, copies in hosts.items()}
    nested = []
    for match in matches:
        sites = [site for site in match.sites if not site.copy]
        has_calls, status = match.has_calls, match.status
        for site in {(site.copy, site.bias): site for site in match.sites}.values():
            if copy := site.copy:
                stretches = placed[copy.binary, copy.host, site.bias][copy.origin]
                has_calls = (
                    has_calls and len(stretches) == 1 and _tells_calls(copy.binary, copy, stretches[0])
                )
                status = status if stretches else worst(status, Status.APPROXIMATE)
                for stretch in (each for each in stretches if each.entry not in each.exits):
                    exits = tuple(address + site.bias for address in sorted(stretch.exits))
                    sites.append(site._replace(address=stretch.entry + site.bias, exits=exits))
        nested.append(match._replace(sites=tuple(sites), status=status, has_calls=has_calls))
    return nested


class _Node:
    """`core` is the code that no neighbour may take: calls and loops."""

    def __init__(self, copy: CopyCode) -> None:
        self.copy = copy
        self.code = set(copy.code)
        self.core = set(copy.core & copy.code)
        self.entries = set(copy.entries)
        self.work = set(copy.work)
        self.children: list[_Node] = []

    def grow(self) -> None:
        for child in self.children:
            child.grow()
            self.code |= child.code
            self.core |= child.core
            self.entries |= child.entries
            self.work |= child.work | child.entries


def _share_out(neighbours: Iterable[_Node], free: set[int]) -> None:
    """A copy ends where the next one in the source begins. One without a core chooses first."""

    def claim(node: _Node) -> tuple[bool, int, int]:
        origin = node.copy.origin
        return not node.core, origin.number(At.CALL_LINE) or 0, origin.number(At.CALL_COLUMN) or 0

    in_order = sorted(neighbours, key=claim, reverse=True)
    for node in in_order:
        node.core &= free
        free -= node.core
    for node in in_order:
        node.code = node.core | (node.code & free)
        free -= node.code
        _share_out(node.children, set(node.code))


@remembered
def _tells_calls(binary: Binary, copy: CopyCode, stretch: Stretch) -> bool:
    try:
        return tells_calls(copy, stretch.code, stretch.entry)
    except DAMAGE:  # Nothing else needs the line table.
        return False


@lru_cache(maxsize=1 << 16)
def _place(copies: tuple[CopyCode, ...]) -> dict[Entry, list[Stretch]]:
    """The copies are all in one host."""
    graph = graph_of(copies[0].binary, copies[0].host)
    nodes = {copy.origin: _Node(copy) for copy in copies}
    outermost: list[_Node] = []
    for origin, node in nodes.items():
        caller = next((nodes[outer] for outer in origin.ancestors() if outer in nodes), None)
        (caller.children if caller else outermost).append(node)
    for node in outermost:
        node.grow()
    _share_out(outermost, set(graph.steps))
    return {
        origin: stretches_of(graph, node.copy, node.code, node.entries, node.work or node.code)
        for origin, node in nodes.items()
    }
