"""Regions with known waits, whose times are given in ms, and the findings of a real run."""

import json

from hwmon.analysis.findings.choice import choose_findings
from hwmon.report.saved import load_labelled
from hwmon.result import Blocked, Count, InnerRegion, Node, SlowCall, WallPerCall, WallSplit
from tests.report.samples import MS, region, thread

ROW_LOCK = "PortalRun XactLockTableWait LockAcquire ProcSleep WaitLatch WaitEventSetWait epoll_wait"


def split(**parts):
    return WallSplit(**{cause: round(ms * MS) for cause, ms in parts.items()})


def blocked(reason, call, path, ms, **fields):
    return Blocked(reason, call, tuple(path.split()), round(ms * MS), **fields)


def slow_call(*places, inside=(), **parts):
    """`inside` has the name, calls and time of each inner region."""
    whole = split(**parts)
    inner = tuple(InnerRegion(name, calls, round(ms * MS)) for name, calls, ms in inside)
    return SlowCall(
        0, 0, sum(whole), 100, 100, "worker", {}, wall_split=whole, blocked_in=places, inside=inner
    )


def timed(name, *places, calls=100, slowest=(), median=None, own=None, **parts):
    """A region of one thread. `own` is its CPU time outside the other regions."""
    whole = split(**parts)
    clock = Count(whole.cpu, self=None if own is None else own * MS)
    row = thread(100, {"task-clock": clock}, calls)._replace(wall_ns=sum(whole), wall_split=whole)
    usual_ns = sum(whole) / calls if median is None else median * MS
    most_ns = slowest[0].wall_ns if slowest else usual_ns
    made = region([row], name)
    total = made.total._replace(
        counts=row.counts,
        invocations=calls,
        wall_split=whole,
        blocked_in=places,
        slowest_calls=tuple(slowest),
        wall_per_call=WallPerCall(usual_ns, usual_ns, usual_ns, usual_ns, most_ns),
    )
    return made._replace(total=total)


def node(path, calls=100, **parts):
    whole = split(**parts)
    return Node(tuple(path.split()), calls, sum(whole), {}, wall_split=whole)


def findings_of(run, scratch):
    """Those that its report shows first. They are printed, since they explain most failures."""
    (path := scratch / "saved.json").write_text(json.dumps(run.report))
    first = choose_findings(*load_labelled([path])).first
    print(*(finding.message for finding in first), sep="\n")
    return first
