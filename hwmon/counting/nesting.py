"""Turn one thread's entries and exits into the nodes of its call tree."""

from collections.abc import Iterator

from hwmon.counting.call_tree import CallTree, RegionPath
from hwmon.counting.reading import Reading

Inside = dict[str, tuple[int, int]]
"""By region, the calls that ended inside a visit, at any depth, and their wall time."""


class _Visit:
    """`since` is where its present node began, and `nested` what the visits directly inside it have cost."""

    __slots__ = ("has_node", "inside", "name", "nested", "path", "since")

    def __init__(self, name: str, path: RegionPath, since: Reading, nested: Reading | None = None) -> None:
        self.name = name
        self.path = path
        self.since = since
        self.nested = nested
        self.has_node = False
        self.inside: Inside | None = None

    def add_inner(self, inner: "_Visit", calls: int, wall_ns: int) -> None:
        """Add an inner visit that has ended, with all that was inside it. Its dictionary may become ours."""
        ended = inner.inside or {}
        ended[inner.name] = calls, wall_ns
        if self.inside is None:
            self.inside = ended
            return
        for name, (more_calls, more_ns) in ended.items():
            before = self.inside.get(name, (0, 0))
            self.inside[name] = before[0] + more_calls, before[1] + more_ns

    def add_nested(self, cost: Reading) -> None:
        self.nested = self.nested.plus(cost) if self.nested else cost


class Nesting:
    """The counted visits that are open, outermost first.

    A visit that outlasts the one around it, as a span may, is split there. Its call and first part stay
    under that one, and the rest goes a level up. So no node ever costs less than its children.
    """

    __slots__ = ("_tree", "_visits", "latest")

    def __init__(self, tree: CallTree) -> None:
        self._tree = tree
        self._visits: list[_Visit] = []
        self.latest: Reading | None = None
        """The last entry or exit, while any visit is open."""

    @property
    def path(self) -> RegionPath:
        return self._visits[-1].path if self._visits else ()

    def open(self, name: str, reading: Reading, nested: Reading | None = None) -> RegionPath:
        path = self._path_at(len(self._visits), name)
        self._visits.append(_Visit(name, path, reading, nested))
        self.latest = reading
        return path

    def open_since(self) -> Iterator[tuple[RegionPath, int]]:
        return ((visit.path, visit.since.time) for visit in self._visits)

    def regions_inside(self, name: str) -> Inside | None:
        """The calls that have ended so far inside the region's visit, if that is open."""
        for visit in reversed(self._visits):
            if visit.name == name:
                return visit.inside
        return None

    def close(self, name: str, reading: Reading, calls: int, is_kept: bool = True) -> Reading | None:
        """Returns the cost of what was directly nested in the visit, unless its own cost is left out."""
        visits = self._visits
        depth = len(visits) - 1 if visits[-1].name == name else self._split_those_inside(name, reading)
        visit = visits[depth]
        if is_kept:
            if depth and not visit.has_node:
                visits[depth - 1].add_inner(visit, int(calls), reading.time - visit.since.time)
            self._end_node(depth, reading, calls)
        else:
            self._end_node(depth, visit.since, calls)
            if visit.nested:  # Those calls may have come after its unseen end.
                self._tree.is_unsure = True
                if depth:
                    visits[depth - 1].add_nested(visit.nested)
        del visits[depth]
        self._renew_paths(depth)
        self.latest = reading if visits else None
        return visit.nested if is_kept else None

    def so_far(self, now: Reading) -> tuple[CallTree, dict[str, Reading]]:
        """What closing every visit now would add: the nodes, and what is nested in each region."""
        copy = Nesting(CallTree())
        for visit in self._visits:
            copy._visits.append(_Visit(visit.name, visit.path, visit.since, visit.nested))
            copy._visits[-1].has_node = visit.has_node
        nested = {visit.name: copy.close(visit.name, now, 1) for visit in reversed(self._visits)}
        return copy._tree, {name: cost for name, cost in nested.items() if cost}

    def _end_node(self, depth: int, reading: Reading, calls: int) -> None:
        visit = self._visits[depth]
        cost = reading.since(visit.since)
        calls = 0 if visit.has_node else calls
        if calls or cost.time or any(cost.words):
            self._tree.add(visit.path, int(calls), cost)
            if self._tree.active is not None and visit.path in self._tree.nodes:
                self._tree.active[visit.path].visits.append((visit.since.time, reading.time))
            visit.has_node = True
            if depth:
                self._visits[depth - 1].add_nested(cost)
        visit.since = reading

    def _split_those_inside(self, name: str, reading: Reading) -> int:
        """Returns the depth of the visit that is ending."""
        visits = self._visits
        depth = next(depth for depth, visit in enumerate(visits) if visit.name == name)
        # Of two that began at one instruction, the one that lasts longer turns out to be the outer.
        while depth + 1 < len(visits) and visits[depth + 1].since is visits[depth].since:
            inner, outer = visits[depth : depth + 2]
            if inner.has_node or outer.has_node:
                break
            self._tree.is_unsure |= bool(outer.nested)
            inner.nested = outer.nested
            outer.nested = None
            visits[depth : depth + 2] = outer, inner
            self._renew_paths(depth)
            depth += 1
        for above in range(len(visits) - 1, depth, -1):
            self._end_node(above, reading, calls=int(reading.time > visits[above].since.time))
        return depth

    def _renew_paths(self, start: int) -> None:
        for depth in range(start, len(self._visits)):
            self._visits[depth].path = self._path_at(depth, self._visits[depth].name)

    def _path_at(self, depth: int, name: str) -> RegionPath:
        return (*self._visits[depth - 1].path, name) if depth else (name,)
