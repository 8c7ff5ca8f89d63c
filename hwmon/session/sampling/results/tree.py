"""Add up time by call path and by function."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from hwmon.result import ProfileFunction, ProfileNode, WallSplit
from hwmon.session.sampling.results.paths import PathStep

MOST_NODES = 4000
_MOST_FUNCTIONS = 200
_FIELDS = {name: at for at, name in enumerate(WallSplit._fields)}
_ON_CPU = len(_FIELDS)
_IDLE = len(_FIELDS) + 1


class Times:
    """The fields of `WallSplit`, and beside them the time on a CPU and that of idle threads."""

    __slots__ = ("parts",)

    def __init__(self) -> None:
        self.parts = [0.0] * (_IDLE + 1)

    def add(self, cause: str, ns: float, is_on_cpu: bool, is_idle: bool = False) -> None:
        self.parts[_FIELDS[cause]] += ns
        self.parts[_ON_CPU] += ns * is_on_cpu
        self.parts[_IDLE] += ns * is_idle

    def include(self, other: "Times") -> None:
        self.parts = [ours + theirs for ours, theirs in zip(self.parts, other.parts, strict=True)]

    @property
    def split(self) -> WallSplit:
        return WallSplit(*map(round, self.parts[:_ON_CPU]))

    @property
    def cpu_ns(self) -> int:
        return round(self.parts[_ON_CPU])

    @property
    def idle_ns(self) -> int:
        return round(self.parts[_IDLE])

    @property
    def wall_ns(self) -> float:
        return sum(self.parts[:_ON_CPU])


class _Branch:
    __slots__ = ("call", "children", "cpu_ns", "wall_ns")

    def __init__(self, call: PathStep) -> None:
        self.call = call
        self.children: dict[str, _Branch] = {}
        self.cpu_ns = 0.0
        self.wall_ns = 0.0


def largest_nodes(by_path: dict[tuple[PathStep, ...], Times]) -> tuple[ProfileNode, ...]:
    """The MOST_NODES largest nodes, each before those below it. A node keeps the time of those left out."""
    root = _Branch(PathStep("", ""))
    for calls, times in by_path.items():
        branch = root
        cpu_ns = times.cpu_ns
        wall_ns = times.wall_ns
        for call in calls:
            branch.cpu_ns += cpu_ns
            branch.wall_ns += wall_ns
            if call.name not in branch.children:
                branch.children[call.name] = _Branch(call)
            branch = branch.children[call.name]
        branch.cpu_ns += cpu_ns
        branch.wall_ns += wall_ns
    kept = set(itertools.islice(_largest_first(root), MOST_NODES + 1))
    sums: defaultdict[_Branch, Times] = defaultdict(Times)
    for calls, times in by_path.items():
        branch = root
        for call in calls:
            if branch.children[call.name] not in kept:
                break
            branch = branch.children[call.name]
        sums[branch].include(times)
    in_order = list(_in_order(root, kept))
    for branch, parent, _ in reversed(in_order):
        sums[parent].include(sums[branch])
    return tuple(_node(path, branch.call, sums[branch]) for branch, _, path in in_order)


def _largest_first(root: _Branch) -> Iterator[_Branch]:
    """The branches by their share of CPU or wall time, so that sleepers cannot crowd out what runs."""
    order = itertools.count()
    queue = [(0.0, next(order), root)]
    while queue:
        yield (branch := heapq.heappop(queue)[2])
        for child in branch.children.values():
            share = max(child.cpu_ns / (root.cpu_ns or 1), child.wall_ns / (root.wall_ns or 1))
            heapq.heappush(queue, (-share, next(order), child))


def _in_order(root: _Branch, kept: set[_Branch]) -> Iterator[tuple[_Branch, _Branch, tuple[str, ...]]]:
    """Each kept branch with its parent and its path. It does not recurse, since a stack may be very deep."""
    waiting: list[tuple[_Branch, _Branch, tuple[str, ...]]] = [(root, root, ())]
    while waiting:
        branch, _, path = entry = waiting.pop()
        if path:
            yield entry
        children = sorted(kept.intersection(branch.children.values()), key=lambda c: (c.wall_ns, c.call.name))
        waiting += ((child, branch, (*path, child.call.name)) for child in children)


def _node(path: tuple[str, ...], call: PathStep, times: Times) -> ProfileNode:
    split = times.split
    return ProfileNode(path, times.cpu_ns, sum(split), split, times.idle_ns, call.object, call.inlined)


def largest_functions(by_path: dict[tuple[PathStep, ...], Times]) -> tuple[ProfileFunction, ...]:
    """A recursive function counts once in a path. Idle threads' sleep is left out."""
    cpu = defaultdict[tuple[str, str], float](float)
    wall = defaultdict[tuple[str, str], float](float)
    own = defaultdict[tuple[str, str], float](float)
    for calls, times in by_path.items():
        cpu_ns = times.cpu_ns
        wall_ns = times.wall_ns - times.idle_ns
        for key in {(call.name, call.object) for call in calls}:
            cpu[key] += cpu_ns
            wall[key] += wall_ns
        own[calls[-1].name, calls[-1].object] += cpu_ns
    functions = [ProfileFunction(*key, round(cpu[key]), round(wall[key]), round(own[key])) for key in cpu]
    chosen = {
        (function.function, function.object): function
        for field in ("cpu_ns", "wall_ns", "self_ns")
        for function in heapq.nlargest(_MOST_FUNCTIONS, functions, key=attrgetter(field))
        if function.wall_ns
    }
    return tuple(sorted(chosen.values(), key=lambda function: (-function.cpu_ns, -function.wall_ns)))
