"""The call paths that matter, in few rows.

A path is shown if it has a large enough share of the CPU time or of the wall time, and that share is raised
until the rows fit. Calls through which nearly all the time passes on share one row.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.report.view.page import Cell, Column, Page, Styled, share_bar
from hwmon.report.view.sampled.idle import busy_ns, busy_splits
from hwmon.report.view.sampled.recursion import without_recursion
from hwmon.report.view.waits.causes import waits_cell
from hwmon.result import KERNEL, ProfileNode

Path = tuple[str, ...]

_START_UP = re.compile(
    r"_start|__libc_start.*|_*clone3?|start_thread|thread_start|runtime\.goexit|\[unknown in libc[.-].*"
)
_SYSTEM = re.compile(r"(libc|libpthread|ld-linux|ld-musl)[-.]|\[(vdso|kernel)\]")
_UNNAMED, _FILE_SUFFIX = "[unknown", re.compile(r"(\.cpython-|\.so\b).*")
_LEAST_SHARE, _STEP = 0.01, 1.15
_FULL_CPU = 0.1
"""Where less of the wall time is on a CPU, a share of that counts for less."""
_FIGURES_WIDTH, _BAR_WIDTH, _DEEPEST_INDENT = 32, 13, 10
_THEN = " › "  # noqa: RUF001


def is_start_up(name: str) -> bool:
    """Whether it is one of the C library's functions at a thread's root."""
    return bool(_START_UP.fullmatch(name))


def own_part(path: Path) -> Path:
    """Without the C library's frames at a thread's root."""
    start = int(path[1:2] == ("__libc_start_main",))  # In a stripped program, _start has no name.
    while start < len(path) - 1 and is_start_up(path[start]):
        start += 1
    return path[start:]


def brief_name(name: str) -> str:
    """Code without a name goes by its file, whose version and suffix tell nothing."""
    return _FILE_SUFFIX.sub("]", name) if name.startswith(_UNNAMED) else name


class _Line(NamedTuple):
    """`calls` lead from the row above to `node`."""

    branches: str
    calls: Path
    node: ProfileNode


class PathTree:
    def __init__(self, tree: Sequence[ProfileNode]) -> None:
        self._children: defaultdict[Path, list[ProfileNode]] = defaultdict(list)
        folded = without_recursion(tree)
        kept = {node.path for node in folded}
        moved_ns = max((busy_ns(node) for node in tree if node.path not in kept), default=0)
        self.busy_splits = busy_splits(folded)
        for node in folded:
            self._children[node.path[:-1]].append(node)
        self.wall_ns = sum(map(busy_ns, self._children[()]))
        self.cpu_ns = sum(node.cpu_ns for node in self._children[()])
        self.has_recursion = moved_ns > _LEAST_SHARE * self.wall_ns
        self._calls_program = {
            node.path[:depth] for node in folded if not _is_system(node) for depth in range(len(node.path))
        }

    def _share(self, node: ProfileNode) -> float:
        of_cpu = node.cpu_ns / (max(self.cpu_ns, _FULL_CPU * self.wall_ns) or 1)
        return max(busy_ns(node) / (self.wall_ns or 1), of_cpu)

    def lines(self, most: int) -> list[_Line]:
        least = _LEAST_SHARE
        while len(lines := list(self._lines(self._roots((), least), "", least, is_top=True))) > most:
            least *= _STEP
        return lines

    def _below(self, path: Path, least: float) -> list[ProfileNode]:
        return [node for node in self._children[path] if self._share(node) >= least]

    def _roots(self, path: Path, least: float) -> list[ProfileNode]:
        roots = []
        for node in self._below(path, least):
            inner = self._children[node.path]
            only_starts = any(len(own_part(each.path)) == 1 for each in inner)
            roots += (self._roots(node.path, least) or [node]) if only_starts else [node]
        return roots

    def _inside(self, node: ProfileNode, least: float) -> list[ProfileNode]:
        """How the C library does what it was asked is of no interest, unless it calls the program back."""
        is_opaque = _is_system(node) and node.path not in self._calls_program
        return [] if is_opaque else self._below(node.path, least)

    def _lines(
        self, nodes: list[ProfileNode], trunk: str, least: float, is_top: bool = False
    ) -> Iterator[_Line]:
        nodes = sorted(nodes, key=busy_ns, reverse=True)
        for first in nodes:
            chain, inside = [first], self._inside(first, least)
            while len(inside) == 1 and self._share(chain[-1]) - self._share(inside[0]) < least:
                chain, inside = [*chain, inside[0]], self._inside(inside[0], least)
            # A name says more than a file does.
            chain = [node for node in chain if not node.path[-1].startswith(_UNNAMED)] or chain[-1:]
            calls = [node.path[-1] for node in chain]
            if is_top and calls[0] == KERNEL:
                calls[:0] = first.path[-2:-1]
            branch, further = ("└ ", "  ") if first is nodes[-1] else ("├ ", "│ ")
            if is_top:
                branch = further = ""
            yield _Line(trunk + branch, tuple(map(brief_name, calls)), chain[-1])
            yield from self._lines(inside, trunk + further, least)


def _is_system(node: ProfileNode) -> bool:
    return bool(_SYSTEM.match(os.path.basename(node.object)))


def add_paths(page: Page, tree: PathTree, most: int) -> None:
    lines, style = tree.lines(most), page.style
    waits = [waits_cell(tree.busy_splits[line.node.path]) for line in lines]
    room = style.width - _FIGURES_WIDTH - max(map(len, waits), default=0)
    has_bars = all(
        len(line.branches + "…" + _THEN + _THEN.join(line.calls[-2:])) <= room - _BAR_WIDTH for line in lines
    )
    largest = max((busy_ns(line.node) for line in lines), default=0) if has_bars else 0
    columns: dict[Column, Sequence[Cell]] = {
        Column("call path", "name"): [_label(line, room - _BAR_WIDTH * has_bars) for line in lines],
        Column("wall time"): [style.time(busy_ns(line.node)) for line in lines],
        Column("share", "bar"): [share_bar(busy_ns(line.node), tree.wall_ns, largest) for line in lines],
        Column("on a CPU"): [style.time(line.node.cpu_ns) if line.node.cpu_ns else "" for line in lines],
        Column("waiting", "text"): waits,
    }
    add_filled_columns(page, columns)


def add_filled_columns(page: Page, columns: Mapping[Column, Sequence[Cell]]) -> None:
    if filled := {column: cells for column, cells in columns.items() if any(cells)}:
        page.grid(list(filled), [list(zip(*filled.values(), strict=True))])


def _label(line: _Line, width: int) -> Cell:
    """The last call, after as many of its callers as there is room for."""
    branches = line.branches[-2 * _DEEPEST_INDENT :]
    *callers, last = line.calls
    shown = ""
    while callers and len(f"{branches}…{_THEN}{callers[-1]}{_THEN}{shown}{last}") <= width:
        shown = callers.pop() + _THEN + shown
    return [Styled(branches + ("…" + _THEN if callers else "") + shown, "faint"), Styled(last)]
