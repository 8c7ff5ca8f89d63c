"""callgrind's output files, as written with the options in valgrind.py."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

Costs = Counter[str]
"""By callgrind's name for each event."""
Place = tuple[str, int]
"""An object's path, and an address as nm prints it."""

_FIELD = re.compile(r"^(creator|desc: Trigger|events): (.*)$", re.MULTILINE)
_TOTALS = re.compile(r"\ntotals:((?: \d+)*) ?\n\Z")
_OBJECT = re.compile(r"^ob=(/.*)$", re.MULTILINE)


class Dump(NamedTuple):
    """What one thread did since its last dump. `before` is the function that it then entered, if any."""

    creator: str
    before: str | None
    events: list[str]
    totals: Costs
    text: str

    @property
    def objects(self) -> list[str]:
        return _OBJECT.findall(self.text)


class GraphNode(NamedTuple):
    object: str
    name: str


class Arc(NamedTuple):
    """Calls from one function to another, which is entered at `address`.

    `is_recursive`: the callee was active already. `callers` is set for some callees, innermost first.
    """

    caller: GraphNode
    callee: GraphNode
    address: int
    is_recursive: bool = False
    callers: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return self.callee.object, self.address


def read_dump(path: Path) -> Dump | None:
    try:
        return parse_dump(os.fsdecode(path.read_bytes()))
    except FileNotFoundError:
        return None


def parse_dump(text: str) -> Dump | None:
    """None if it is cut short, as by a kill or a full disk."""
    fields = dict(_FIELD.findall(text.partition("\nsummary:")[0]))
    totals = _TOTALS.match(text, max(text.rfind("\ntotals:"), 0))
    if not totals or len(fields) < 3:
        return None
    events, before = fields["events"].split(), fields["desc: Trigger"].partition("--dump-before=")[2]
    return Dump(fields["creator"], before or None, events, _costs(events, totals[1].split()), text)


def _costs(events: list[str], numbers: list[str]) -> Costs:
    """Zeros at the end of a line are left out."""
    return Counter(dict(zip(events, map(int, numbers), strict=False)))


class CallGraph:
    """One thread's calls and their costs, callees included, and who executed each of the `watched` places."""

    def __init__(self, dumps: Iterable[Dump], watched: Container[Place]) -> None:
        self.calls: Counter[Arc] = Counter()
        self.costs: defaultdict[Arc, Costs] = defaultdict(Counter)
        self.executions: defaultdict[Place, Counter[GraphNode]] = defaultdict(Counter)
        self.arcs_to: defaultdict[Place, list[Arc]] = defaultdict(list)
        self.callees: defaultdict[GraphNode, set[GraphNode]] = defaultdict(set)
        for dump in dumps:
            self._add(dump, watched)
        for arc in self.calls:
            self.arcs_to[arc.place].append(arc)

    def _add(self, dump: Dump, watched: Container[Place]) -> None:
        path = callee = ""
        callee_path = None
        caller = GraphNode("", "")
        lines = iter(dump.text.split("\n"))
        for line in lines:
            if line.startswith("0x"):
                address, instructions, *_ = line.split(maxsplit=2)
                if (place := (path, int(address, 16))) in watched:
                    self.executions[place][caller] += int(instructions)
                continue
            key, _, value = line.partition("=")
            if key == "ob":
                path = value
            elif key == "fn":
                caller = GraphNode(path, value.partition("'")[0])
            elif key == "cob":
                callee_path = value
            elif key == "cfn":
                callee = value
            elif key == "calls":
                calls, address = value.split()
                arc = _arc(caller, callee_path or path, callee, int(address, 0))
                numbers, callee_path = next(lines).split()[1:], None
                self.callees[caller].add(arc.callee)
                if arc.place in watched:
                    self.calls[arc] += int(calls)
                    self.costs[arc].update(_costs(dump.events, numbers))


def _arc(caller: GraphNode, path: str, context: str, address: int) -> Arc:
    """A context reads NAME'DEPTH'CALLER'CALLER, where all but the name may be missing."""
    name, *rest = context.split("'")
    is_recursive = bool(rest) and rest[0].isdigit()
    return Arc(caller, GraphNode(path, name), address, is_recursive, tuple(rest[is_recursive:]))
