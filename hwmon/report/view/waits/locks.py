"""The contended locks: who waited for each, and who held it meanwhile."""

from collections import Counter
from collections.abc import Sequence

from hwmon.analysis.waits.wording import callers, lock_name
from hwmon.phrases import listed, plural
from hwmon.report.view.page import MARKS, Page, Styled
from hwmon.report.view.waits.causes import NOTABLE_WAIT, estimate_mark
from hwmon.result import Lock, LockPath, Result

_MOST_LOCKS, _MOST_PATHS = 3, 2
_LEAST_WAIT_NS = 1_000_000
_NOTABLE_UNSEEN = 0.2
_INDENT = 4


def notable_locks(result: Result) -> list[Lock]:
    """Those that had a notable share of some region's wall time."""
    walls = {region.name: region.total.wall_ns for region in result.regions} if result.locks else {}
    return [
        lock
        for lock in result.locks
        if lock.wait_ns >= _LEAST_WAIT_NS
        and any(ns > NOTABLE_WAIT * walls.get(name, 0) for name, ns in lock.regions.items())
    ]


def add_locks(page: Page, result: Result, notable: Sequence[Lock]) -> None:
    shown = result.locks if page.style.verbose else notable[: _MOST_LOCKS if page.detail.all_waits else 1]
    if shown:
        page.line()
    has_several_processes = len({(lock.rank, lock.pid) for lock in result.locks}) > 1
    for lock in shown:
        _add_lock(page, lock, has_several_processes)
    if rest := len(notable[len(shown) :]):
        page.left_out.append(plural(rest, "more lock"))


def _add_lock(page: Page, lock: Lock, with_pid: bool) -> None:
    mark = MARKS.get(lock.status, "")
    facts = [f"{mark}{page.style.time(lock.wait_ns)} of waiting"]
    if lock.rank is not None:
        facts.append(f"rank {lock.rank}")
    elif with_pid:
        facts.append(f"pid {lock.pid}")
    page.line(Styled(f"Lock {lock_name(lock)}", "heading"), "".join(f" · {fact}" for fact in facts), indent=2)
    if lock.waiters:
        page.line(Styled("  waiters: ", "faint"), _paths(page, lock.waiters, mark), indent=_INDENT)
    holders = _paths(page, lock.holders, estimate_mark(True)) if lock.holders else "not known"
    unseen_ns = lock.wait_ns - sum(holder.wait_ns for holder in lock.holders)
    if lock.holders and unseen_ns > _NOTABLE_UNSEEN * lock.wait_ns:
        holders += f"; not known for {estimate_mark(True)}{page.style.time(unseen_ns)}"
    page.line(Styled("  holders: ", "faint"), holders, indent=_INDENT)


def _paths(page: Page, paths: Sequence[LockPath], mark: str) -> str:
    """Paths that differ only further out would read alike, so they are added up."""
    waits: Counter[str] = Counter()
    for each in paths:
        waits[callers(each.path) or "unknown code"] += each.wait_ns
    texts = [f"{where} ({mark}{page.style.time(ns)})" for where, ns in waits.most_common()]
    return listed(texts, len(texts) if page.style.verbose else _MOST_PATHS)
