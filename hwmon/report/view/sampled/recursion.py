"""A call tree in which a function that calls itself, by any way, stands once in a path."""

from collections.abc import Sequence

from hwmon.result import ProfileNode, WallSplit, add_splits

Path = tuple[str, ...]


def without_recursion(tree: Sequence[ProfileNode]) -> list[ProfileNode]:
    """What an inner call does moves under the outer one. Each node of `tree` comes after its parent."""
    shorter: dict[Path, Path] = {(): ()}
    parts: dict[Path, list[tuple[int, ProfileNode]]] = {}
    for node in tree:
        above, name = shorter.get(node.path[:-1], ()), "".join(node.path[-1:])
        if name in above and not name.startswith("["):  # Code without a name may be any function.
            path = above[: above.index(name) + 1]
            for depth in range(len(path) + 1, len(above) + 1):  # It leaves the calls in between.
                parts[above[:depth]].append((-1, node))
        else:
            path = (*above, name)
            parts.setdefault(path, []).append((1, node))
        shorter[node.path] = path
    return [_sum(path, signed) for path, signed in parts.items()]


def _sum(path: Path, parts: Sequence[tuple[int, ProfileNode]]) -> ProfileNode:
    split = add_splits(WallSplit(*(sign * ns for ns in node.wall_split)) for sign, node in parts)
    cpu_ns = sum(sign * node.cpu_ns for sign, node in parts)
    idle_ns = sum(sign * node.idle_ns for sign, node in parts)
    return parts[0][1]._replace(
        path=path, cpu_ns=cpu_ns, wall_ns=sum(split), wall_split=split, idle_ns=idle_ns
    )
