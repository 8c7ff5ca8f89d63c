"""Add up the profiles of runs or ranks."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TypeVar

from hwmon.analysis.matching import mean, present
from hwmon.result import Hotspot, Profile, ProfileFunction, ProfileNode, ThreadProfile, add_splits

T = TypeVar("T")


def add_profiles(profiles: Sequence[Profile]) -> Profile | None:
    """Threads are matched by the order of their creation."""
    if not profiles:
        return None
    suggested = Counter(name for profile in profiles for name in profile.suggested)
    covered = present(profile.suggested_percent for profile in profiles)
    return profiles[0]._replace(
        samples=sum(profile.samples for profile in profiles),
        lost=sum(profile.lost for profile in profiles),
        hotspots=_add_hotspots([profile.hotspots for profile in profiles]),
        threads=tuple(
            _add_threads(present(rows)) for rows in zip_longest(*(each.threads for each in profiles))
        ),
        stacks=_add_counts(profile.stacks for profile in profiles),
        tree=_add_trees([profile.tree for profile in profiles]),
        functions=_add_functions([profile.functions for profile in profiles]),
        unnamed_percent=_of_all_samples(profiles, lambda profile: profile.unnamed_percent),
        cut_short_percent=_of_all_samples(profiles, lambda profile: profile.cut_short_percent),
        suggested=tuple(name for name, _ in suggested.most_common()),
        suggested_percent=mean(covered) if covered else None,
    )


def _alike(parts: Iterable[Iterable[T]], key: Callable[[T], Hashable]) -> Iterable[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for part in parts:
        for row in part:
            groups.setdefault(key(row), []).append(row)
    return groups.values()


def _add_counts(parts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


def _of_all_samples(profiles: Sequence[Profile], percent: Callable[[Profile], float | None]) -> float | None:
    known = [(each, profile.samples) for profile in profiles if (each := percent(profile)) is not None]
    samples = sum(count for _, count in known)
    return sum(each * count for each, count in known) / samples if samples else None


def _place_of(spot: Hotspot) -> Hashable:
    return spot.function, spot.object, spot.address, spot.file, spot.line, spot.text, spot.inlined_into


def _add_hotspots(parts: Sequence[Sequence[Hotspot]]) -> tuple[Hotspot, ...]:
    sums = [
        spots[0]._replace(samples=sum(s.samples for s in spots), counts=_add_counts(s.counts for s in spots))
        for spots in _alike(parts, _place_of)
    ]
    return tuple(sorted(sums, key=lambda spot: -spot.samples)[: max(map(len, parts))])


def _add_threads(rows: Sequence[ThreadProfile]) -> ThreadProfile:
    added = rows[0]._replace(
        samples=sum(row.samples for row in rows), hotspots=_add_hotspots([row.hotspots for row in rows])
    )
    if not (splits := present(row.wall_split for row in rows)):
        return added
    split = add_splits(splits)
    return added._replace(cpu_ns=sum(row.cpu_ns or 0 for row in rows), wall_ns=sum(split), wall_split=split)


def _add_trees(trees: Sequence[Sequence[ProfileNode]]) -> tuple[ProfileNode, ...]:
    """Each node still comes after its parent, and before its parent's next child."""
    nodes = {
        alike[0].path: alike[0]._replace(
            cpu_ns=sum(node.cpu_ns for node in alike),
            wall_ns=sum(node.wall_ns for node in alike),
            wall_split=add_splits(node.wall_split for node in alike),
            idle_ns=sum(node.idle_ns for node in alike),
        )
        for alike in _alike(trees, lambda node: node.path)
    }
    places: dict[tuple[str, ...], tuple[tuple[int, str], ...]] = {}
    for path in sorted(nodes, key=len):
        places[path] = (*places.get(path[:-1], ()), (-nodes[path].wall_ns, "".join(path[-1:])))
    return tuple(nodes[path] for path in sorted(nodes, key=places.__getitem__))


def _add_functions(parts: Sequence[Sequence[ProfileFunction]]) -> tuple[ProfileFunction, ...]:
    sums = (
        alike[0]._replace(
            cpu_ns=sum(each.cpu_ns for each in alike),
            wall_ns=sum(each.wall_ns for each in alike),
            self_ns=sum(each.self_ns for each in alike),
            counts=_add_counts(each.counts for each in alike),
            self_counts=_add_counts(each.self_counts for each in alike),
        )
        for alike in _alike(parts, lambda function: (function.function, function.object))
    )
    return tuple(sorted(sums, key=lambda function: -function.cpu_ns))
