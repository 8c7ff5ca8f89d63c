"""The frames of a profile's flame graph, with their figures worded for the script that draws them."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.report.style import Style, printable
from hwmon.result import ProfileNode, WallSplit, add_splits

ROOT = "all threads"
_AWAKE = ("cpu", "runnable", "hwmon")


class FlameTime(NamedTuple):
    """`parts` has the cause, the time and its text for each cause that took any, the largest first."""

    ns: int
    text: str
    parts: Sequence[tuple[str, int, str]]


def flame_graph(tree: Sequence[ProfileNode], style: Style) -> list[Mapping[str, object]]:
    """The first frame is the root, and each other one has the index of its `parent`."""
    nodes = [_root_of(tree), *tree]
    indexes = {node.path: index for index, node in enumerate(nodes)}
    parents = [indexes.get(node.path[:-1], 0) for node in nodes]
    frames: list[Mapping[str, object]] = []
    for node, parent, idle in zip(nodes, parents, _idle_splits(nodes, parents), strict=True):
        wall = _less(node.wall_split, idle)._asdict()
        running = min(node.wall_split.cpu, node.cpu_ns)
        frames.append(
            {
                "parent": parent,
                "name": printable(node.path[-1]) if node.path else ROOT,
                "object": printable(os.path.basename(node.object)),
                "inlined": node.inlined,
                "wall": _time(max(node.wall_ns - node.idle_ns, 0), wall, style)._asdict(),
                "cpu": _time(node.cpu_ns, {"cpu": running, "spin": node.cpu_ns - running}, style)._asdict(),
                "idle": style.time(node.idle_ns) if node.idle_ns else "",
            }
        )
    return frames


def _root_of(tree: Sequence[ProfileNode]) -> ProfileNode:
    outermost = [node for node in tree if len(node.path) == 1]
    return ProfileNode(
        (),
        sum(node.cpu_ns for node in outermost),
        sum(node.wall_ns for node in outermost),
        add_splits(node.wall_split for node in outermost),
        sum(node.idle_ns for node in outermost),
    )


def _time(nanoseconds: int, causes: Mapping[str, int], style: Style) -> FlameTime:
    parts = [(cause, time, style.time(time)) for cause, time in causes.items() if time]
    return FlameTime(nanoseconds, style.time(nanoseconds), sorted(parts, key=lambda part: -part[1]))


def _less(split: WallSplit, part: WallSplit) -> WallSplit:
    return WallSplit(*(max(whole - taken, 0) for whole, taken in zip(split, part, strict=True)))


def _idle_splits(nodes: Sequence[ProfileNode], parents: Sequence[int]) -> list[WallSplit]:
    """The causes of each node's idle time, which a result gives only as a sum.

    They are found from the leaves up, since a leaf's sleep seldom has more than one cause. Otherwise a pool
    that is idle in poll would take some of the time of another thread's lock, in the frames that both share.
    """
    below: list[list[int]] = [[] for _ in nodes]
    for index in range(1, len(nodes)):
        below[parents[index]].append(index)
    idle = [WallSplit()] * len(nodes)
    for index, node in reversed(list(enumerate(nodes))):
        if not node.idle_ns:
            continue
        own = _less(node.wall_split, add_splits(nodes[child].wall_split for child in below[index]))
        own_idle_ns = max(node.idle_ns - sum(nodes[child].idle_ns for child in below[index]), 0)
        idle[index] = add_splits([_slept(own, own_idle_ns), *(idle[child] for child in below[index])])
    return idle


def _slept(split: WallSplit, nanoseconds: int) -> WallSplit:
    """So much of the split's sleep, from each cause in proportion."""
    asleep = split._replace(**dict.fromkeys(_AWAKE, 0))
    whole = sum(asleep)
    return asleep if nanoseconds >= whole else WallSplit(*(part * nanoseconds // whole for part in asleep))
