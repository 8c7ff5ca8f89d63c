"""The times of a node that take each thread's part of it: work, waiting, balance, and any thread inside."""

from collections.abc import Sequence

from hwmon.analysis.balance import WORK
from hwmon.analysis.matching import spread_of, spread_of_one
from hwmon.counting.call_tree import RegionPath
from hwmon.counting.calls.waiting import NO_WAITING
from hwmon.counting.thread_table import ThreadRow, ThreadTable
from hwmon.result import Busiest, Node, Status


def with_thread_times(nodes: Sequence[Node], table: ThreadTable) -> tuple[Node, ...]:
    """The nodes with those times filled in. The threads' rows must be closed."""
    entered: dict[RegionPath, list[ThreadRow]] = {node.path: [] for node in nodes}
    for row in (row for row in table.rows if row.status is not Status.NOT_COUNTED):
        for path, (calls, cost) in row.tallies.tree.nodes.items():
            if path in entered and (calls or cost.time):
                entered[path].append(row)
    return tuple(_with_times(node, entered[node.path], table) if node.wall_ns else node for node in nodes)


def _with_times(node: Node, rows: Sequence[ThreadRow], table: ThreadTable) -> Node:
    costs = [row.tallies.tree.nodes[node.path][1] for row in rows]
    active_ns = longest = max(cost.time for cost in costs)
    if len(rows) > 1:
        active_ns = min(max(table.active_in_nodes[node.path].total(longest).estimate, longest), node.wall_ns)
    if not costs[0].words or any(node.path[-1] in row.tallies.misses_waits for row in rows):
        return node._replace(active_ns=active_ns)
    waits = [row.tallies.tree.waiting.get(node.path, NO_WAITING) for row in rows]
    work = [max(cost.cpu_time - waiting.spin_ns, 0) for cost, waiting in zip(costs, waits, strict=True)]
    most = max(work)
    busiest = rows[work.index(most)]
    return node._replace(
        work_ns=sum(work),
        wait_ns=sum(waiting.wall_ns for waiting in waits),
        active_ns=active_ns,
        per_thread={WORK: spread_of(work) or spread_of_one(most)},
        busiest=Busiest(busiest.pid, busiest.tid, busiest.comm, most),
    )
