"""The findings that a region spends its time off the CPU."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import cpu_time
from hwmon.analysis.findings.model import (
    NEARLY_AS_MUCH,
    NOTABLE_SAVING,
    Finding,
    Weight,
    can_be_judged,
    program_ns,
)
from hwmon.phrases import duration
from hwmon.result import (
    Region,
    Result,
    Thread,
    Total,
)

_NOTABLE_OFF_CPU = 0.3
_MOSTLY, _NOTABLE_WAIT, _LEAST_WAIT_NS = 0.5, 0.1, 10_000_000
_LOCK = re.compile(r"(?<!un)(?<![bc])lock|mutex|sem_(timed|clock)?wait|omp_critical", re.IGNORECASE)
"""In names such as `pthread_mutex_lock`, `flock` or `RwLock::write`, but not `read_block`."""


def off_cpu(result: Result) -> Iterator[Finding]:
    """Only in parallel regions. Elsewhere, sleeping may be the function's job."""
    shares = []
    for region in result.regions:
        total = region.total
        workers = sum(bool(thread.work_ns) for thread in region.threads)
        if total.work_ns and total.wait_ns and workers > 1 and can_be_judged(region):
            off = total.wall_ns - total.work_ns - total.wait_ns - (region.overhead_ns or 0)
            if off > _NOTABLE_OFF_CPU * total.wall_ns and off > NOTABLE_SAVING * workers * program_ns(result):
                shares.append((off, off / total.wall_ns, region.name))
    if shares:
        _, share, name = max(shares)
        yield Finding(
            "off-cpu",
            f"The threads in {name} were off CPU for {share:.0%} of their time or more, barriers aside. "
            "Run no more threads than there are free CPUs; if that is so already, look for I/O and locks.",
            Weight.PROGRAM,
            region=name,
        )


class TimeOffCpu(NamedTuple):
    region: Region
    ns: float


def waits_of(result: Result) -> Iterator[TimeOffCpu]:
    """Barriers and MPI calls are left to the balance. So is a thread that waits while others do its work."""
    busy: dict[tuple[int | None, int, int], float] = {}
    for thread in (thread for region in result.regions for thread in region.threads):
        busy[_key(thread)] = max(busy.get(_key(thread), 0), cpu_time(thread) or 0)
    hands_off = [note.message for note in result.notes if note.code == "waits-for-others"]
    all_busy = sum(busy.values())
    for region in result.regions:
        entered = [thread for thread in region.threads if thread.wall_ns and thread.calls != 0]
        rows: list[Thread | Total] = [*entered] if region.threads else [region.total]
        wall_ns = sum(row.wall_ns for row in rows)
        if wall_ns <= _LEAST_WAIT_NS or any(cpu_time(row) is None for row in rows):
            continue
        off_ns = wall_ns - sum((cpu_time(row) or 0) + (row.wait_ns or 0) for row in rows)
        off_ns -= region.overhead_ns or 0
        if off_ns <= max(_MOSTLY * wall_ns, _LEAST_WAIT_NS):
            continue
        others_work = all_busy - sum(busy[key] for key in set(map(_key, entered)))
        is_relieved = others_work > _MOSTLY * off_ns or any(f"{region.name} " in text for text in hands_off)
        if _LOCK.search(region.name or "") or not is_relieved:
            yield TimeOffCpu(region, off_ns)


def _key(thread: Thread) -> tuple[int | None, int, int]:
    return thread.rank, thread.pid, thread.tid


def longest_wait(result: Result, all_waits: Sequence[TimeOffCpu]) -> Iterator[Finding]:
    """Where a region's time goes on waiting, faster code will not help."""
    least = _NOTABLE_WAIT * program_ns(result)
    waits = [wait for wait in all_waits if wait.ns > least and can_be_judged(wait.region)]
    if not waits:
        return
    # A caller inherits its callee's wait, and the callee tells what it is for.
    longest = max(wait.ns for wait in waits)
    causes = [wait for wait in waits if wait.ns >= NEARLY_AS_MUCH * longest]
    region, off_ns = min(causes, key=lambda wait: wait.region.total.wall_ns)
    nodes = [node for node in result.tree if node.path[-1] == region.name]
    path = max(nodes, key=lambda node: node.wall_ns).path if nodes else ()
    where = f", called from {path[-2]}," if len(path) > 1 else ""
    if _LOCK.search(region.name or ""):
        what, step = "waits for a lock", "Find the thread that holds the lock, and have it let go sooner."
    else:
        what = "waits, off the CPU,"
        step = (
            "It sleeps, waits for a lock or for I/O, or lacks a CPU. To see which, add -f for what it calls."
        )
    yield Finding(
        "waiting",
        f"{region.name}{where} {what} for {duration(off_ns)} of its {duration(region.total.wall_ns)}. "
        f"Faster code will not shorten that. {step}",
        Weight.PROGRAM,
        region=path[-2] if len(path) > 1 else region.name,
    )
