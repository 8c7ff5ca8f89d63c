"""Take throttled regions out of the call tree, alike in all the results that are to be combined."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from hwmon.analysis.balance import WORK
from hwmon.analysis.matching import present, spread_of_one
from hwmon.analysis.merging.waiting import combine_splits
from hwmon.result import Count, Node, Region, Result, Status, Thread, add_counts, worst

Path = tuple[str, ...]


def throttled_alike(results: Sequence[Result]) -> list[Result]:
    """A region that is throttled in one of them gets no node in any, and is in the self of its callers."""
    names = {region.name for result in results for region in result.regions if region.throttled}
    return [_without_nodes(result, names) if names else result for result in results]


def _without_nodes(result: Result, names: Collection[str | None]) -> Result:
    dropped = [node for node in result.tree if node.path[-1] in names]
    if not dropped:
        return result

    def shortened(path: Path) -> Path:
        return tuple(name for name in path if name not in names)

    same_path = defaultdict[Path, list[Node]](list)
    for node in result.tree:
        if node.path[-1] not in names:
            same_path[shortened(node.path)].append(node)
    into_node = defaultdict[Path, list[Node]](list)
    into_region = defaultdict[str | None, list[Node]](list)
    for node in dropped:
        if caller := shortened(node.path):
            into_node[caller].append(node)
            into_region[caller[-1]].append(node)
    tree = (_joined(path, nodes, into_node[path]) for path, nodes in sorted(same_path.items()))
    regions = (_region(region, region.name in names, into_region[region.name]) for region in result.regions)
    return result._replace(regions=tuple(regions), tree=tuple(tree))


def _joined(path: Path, nodes: Sequence[Node], callees: Sequence[Node]) -> Node:
    first, *others = nodes
    counts = {
        event: add_counts(node.counts[event] for node in nodes)._replace(
            self=count.self, self_status=count.self_status
        )
        for event, count in first.counts.items()
    }
    counts = _with_selves_of([*others, *callees], counts)
    if not others:
        return first._replace(path=path, counts=counts)
    split, estimated = combine_splits(nodes, sum)
    joined = Node(
        path,
        sum(node.calls for node in nodes),
        sum(node.wall_ns for node in nodes),
        counts,
        worst(*(node.calls_status for node in nodes)),
        worst(*(node.wall_status for node in nodes)),
        _sum_if_known([node.work_ns for node in nodes]),
        _sum_if_known([node.wait_ns for node in nodes]),
        wall_split=split,
        estimated_parts=estimated,
    )
    return _with_its_thread(joined, nodes)


def _sum_if_known(values: Sequence[int | None]) -> int | None:
    return None if None in values else sum(present(values))


def _with_its_thread(joined: Node, nodes: Sequence[Node]) -> Node:
    """Of several threads, the nodes do not tell when each was inside, nor how much each did in all."""
    threads = {node.busiest and node.busiest._replace(work_ns=0) for node in nodes}
    is_alone = len(threads) == 1 and all(WORK in n.per_thread and n.per_thread[WORK].n == 1 for n in nodes)
    if not is_alone or (work := joined.work_ns) is None:
        return joined
    (thread,) = threads
    return joined._replace(
        active_ns=joined.wall_ns,
        per_thread={WORK: spread_of_one(work)},
        busiest=thread and thread._replace(work_ns=work),
    )


def _region(region: Region, is_dropped: bool, callees: Sequence[Node]) -> Region:
    """The tree does not say which thread made the calls, so several threads are left without a self."""
    if not (is_dropped or callees):
        return region
    total = region.total
    counts = _without_selves(total.counts) if is_dropped else _with_selves_of(callees, total.counts)
    is_alone = sum(bool(thread.wall_ns) for thread in region.threads) == 1

    def own_counts(thread: Thread) -> dict[str, Count]:
        if is_alone and thread.wall_ns and not is_dropped:
            return _with_selves_of(callees, thread.counts)
        return _without_selves(thread.counts)

    threads = (thread._replace(counts=own_counts(thread)) for thread in region.threads)
    return region._replace(threads=tuple(threads), total=total._replace(counts=counts))


def _with_selves_of(nodes: Sequence[Node], counts: Mapping[str, Count]) -> dict[str, Count]:
    joined = _without_selves(counts)
    for event, count in counts.items():
        parts = [count, *(node.counts[event] for node in nodes if event in node.counts)]
        if all(part.self is not None for part in parts):
            statuses = [part.self_status or part.status for part in parts]
            # The calls that a callee's figure lacks were in its caller's self all along.
            status = worst(statuses[0], *(each for each in statuses if each is not Status.PARTIAL))
            joined[event] = count._replace(self=sum(part.self or 0 for part in parts), self_status=status)
    return joined


def _without_selves(counts: Mapping[str, Count]) -> dict[str, Count]:
    return {event: count._replace(self=None, self_status=None) for event, count in counts.items()}
