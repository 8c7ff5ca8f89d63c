"""A call tree's times without what idle threads slept through."""

from collections import defaultdict
from collections.abc import Sequence

from hwmon.result import ProfileNode, WallSplit, add_splits

_AWAKE = ("cpu", "runnable", "hwmon")


def busy_ns(node: ProfileNode) -> int:
    return node.wall_ns - node.idle_ns


def busy_splits(tree: Sequence[ProfileNode]) -> dict[tuple[str, ...], WallSplit]:
    """Each path's split, less its idle time. Each node of `tree` comes after its parent.

    A result gives idle time only as a sum. Its causes are found from the leaves up, since a leaf's sleep
    seldom has more than one. Otherwise a pool that is idle in poll would take some of the time of another
    thread's lock, in the frames that both share.
    """
    children = defaultdict[tuple[str, ...], list[ProfileNode]](list)
    idle = defaultdict[tuple[str, ...], WallSplit](WallSplit)
    for node in reversed(tree):
        if node.idle_ns:
            below = children[node.path]
            own = _less(node.wall_split, add_splits(child.wall_split for child in below))
            own_idle_ns = max(node.idle_ns - sum(child.idle_ns for child in below), 0)
            idle[node.path] = add_splits([_slept(own, own_idle_ns), *(idle[child.path] for child in below)])
        children[node.path[:-1]].append(node)
    return {node.path: _less(node.wall_split, idle[node.path]) for node in tree}


def _less(split: WallSplit, part: WallSplit) -> WallSplit:
    return WallSplit(*(max(whole - taken, 0) for whole, taken in zip(split, part, strict=True)))


def _slept(split: WallSplit, nanoseconds: int) -> WallSplit:
    """So much of the split's sleep, from each cause in proportion."""
    asleep = split._replace(**dict.fromkeys(_AWAKE, 0))
    whole = sum(asleep)
    return asleep if nanoseconds >= whole else WallSplit(*(part * nanoseconds // whole for part in asleep))
