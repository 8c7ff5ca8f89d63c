"""Where threads slept, and the locks that they slept for. `places.js` draws the lists."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.analysis.waits.wording import CAUSES, callers, lock_name, place
from hwmon.report.html.tables import Datum, marked, share
from hwmon.report.style import Style, printable
from hwmon.result import Blocked, Lock, LockPath, Result, Status, worst

_NOTABLE_SHARE = 0.001


class PlaceItem(NamedTuple):
    """One line, which unfolds into its `path`. The script gets it as a list, in this order."""

    cause: str
    time: str
    share: str
    text: str
    path: Sequence[str]


class LockView(NamedTuple):
    """`where` has its address and process, and `regions` the waiting in each."""

    name: str
    where: str
    wait: Datum
    regions: Sequence[tuple[str, Datum]]
    waiters: Sequence[PlaceItem]
    holders: Sequence[PlaceItem]


def place_items(places: Sequence[Blocked], wall_ns: int, status: Status, style: Style) -> list[PlaceItem]:
    """With their shares of `wall_ns`, whose status is given."""
    return [
        _item(
            each.reason if each.reason in CAUSES else "other",  # A saved result may hold any text.
            marked(each.wall_ns, worst(status, each.status), style, "ns"),
            wall_ns,
            place(each),
            each.path,
        )
        for each in places
        if each.wall_ns > _NOTABLE_SHARE * wall_ns
    ]


def _item(cause: str, time: Datum, whole_ns: int, text: str, path: Sequence[str]) -> PlaceItem:
    part = share(time, whole_ns, whole_ns)
    return PlaceItem(cause, time.text, part.text, printable(text), list(map(printable, path)))


def lock_views(result: Result, style: Style) -> list[LockView]:
    return [_lock_view(lock, style) for lock in result.locks]


def _lock_view(lock: Lock, style: Style) -> LockView:
    def time(nanoseconds: int, status: Status = lock.status) -> Datum:
        return marked(nanoseconds, status, style, "ns")

    def items(paths: Sequence[LockPath], status: Status) -> list[PlaceItem]:
        return [
            _item("", time(wait_ns, status), lock.wait_ns, callers(path) or "an unknown place", path)
            for path, wait_ns in paths
        ]

    address = f"at {lock.address:#x} " if lock.name else ""
    rank = "" if lock.rank is None else f" of rank {lock.rank}"
    longest_first = sorted(lock.regions.items(), key=lambda item: -item[1])
    return LockView(
        name=lock_name(lock),
        where=f"{address}in process {lock.pid}{rank}",
        wait=time(lock.wait_ns),
        regions=[(name, time(wait_ns)) for name, wait_ns in longest_first],
        waiters=items(lock.waiters, lock.status),
        holders=items(lock.holders, worst(lock.status, Status.APPROXIMATE)),
    )
