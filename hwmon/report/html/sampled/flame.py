"""The frames of a profile's flame graph, with their figures worded for the script that draws them."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.report.style import Style, printable
from hwmon.report.view.sampled.idle import busy_ns, busy_splits
from hwmon.result import ProfileNode, add_splits

ROOT = "all threads"


class FlameTime(NamedTuple):
    """`parts` has the cause, the time and its text for each cause that took any, the largest first."""

    ns: int
    text: str
    parts: Sequence[tuple[str, int, str]]


def flame_graph(tree: Sequence[ProfileNode], style: Style) -> list[Mapping[str, object]]:
    """The first frame is the root, and each other one has the index of its `parent`."""
    nodes = [_root_of(tree), *tree]
    indexes = {node.path: index for index, node in enumerate(nodes)}
    splits = busy_splits(nodes)
    frames: list[Mapping[str, object]] = []
    for node in nodes:
        running = min(node.wall_split.cpu, node.cpu_ns)
        frames.append(
            {
                "parent": indexes.get(node.path[:-1], 0),
                "name": printable(node.path[-1]) if node.path else ROOT,
                "object": printable(os.path.basename(node.object)),
                "inlined": node.inlined,
                "wall": _time(max(busy_ns(node), 0), splits[node.path]._asdict(), style)._asdict(),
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
