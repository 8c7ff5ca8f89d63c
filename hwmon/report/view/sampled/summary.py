"""What the table and the page both say of a profile: its threads in groups, and the command to go on with."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hwmon.events.simulated import DEFAULT_EVENTS
from hwmon.report.view.page import Page, Styled
from hwmon.result import Result, ThreadProfile, WallSplit, add_splits

_NUMBERS = re.compile(r"\d+")


class ThreadGroup(NamedTuple):
    """Threads that one row stands for. Their times are summed. `idle_in` is as in `ThreadProfile`."""

    label: str
    threads: int
    cpu_ns: int
    wall_split: WallSplit
    idle_in: tuple[str, ...] = ()

    @property
    def wall_ns(self) -> int:
        return sum(self.wall_split)


def thread_groups(threads: Sequence[ThreadProfile], most: int | None = None) -> list[ThreadGroup]:
    """Those that were not idle, busiest first. Past `most` rows, they are put together by name."""
    busy = sorted((t for t in threads if t.wall_ns and not t.idle_in), key=lambda t: -(t.cpu_ns or 0))
    if most is None or len(busy) <= most:
        return [_group([thread]) for thread in busy]
    by_name: dict[str, list[ThreadProfile]] = {}
    for thread in busy:
        by_name.setdefault(_NUMBERS.sub("*", thread.comm), []).append(thread)
    groups = sorted(by_name.values(), key=lambda group: -sum(t.cpu_ns or 0 for t in group))
    if len(groups) == 1 and most > 1:  # The extremes of one pool show its imbalance.
        groups = [busy[:1], busy[1:-1], busy[-1:]]
    elif len(groups) > most:
        groups[most - 1 :] = [[thread for group in groups[most - 1 :] for thread in group]]
    return [_group(group) for group in groups if group]


def idle_groups(threads: Sequence[ThreadProfile]) -> list[ThreadGroup]:
    """One for each path at which idle threads slept, the largest first."""
    by_path: dict[tuple[str, ...], list[ThreadProfile]] = {}
    for thread in threads:
        if thread.idle_in:
            by_path.setdefault(thread.idle_in, []).append(thread)
    groups = (_group(group)._replace(idle_in=path) for path, group in by_path.items())
    return sorted(groups, key=lambda group: -group.threads)


def _group(threads: Sequence[ThreadProfile]) -> ThreadGroup:
    count, first = sum(thread.threads for thread in threads), threads[0]
    if count == 1:
        label = f"{first.tid} {first.comm}" + ("" if first.rank is None else f", rank {first.rank}")
    else:
        label = f"{count:,} × {_common_name(thread.comm for thread in threads)}"  # noqa: RUF001
    split = add_splits(thread.wall_split or WallSplit() for thread in threads)
    return ThreadGroup(label, count, sum(thread.cpu_ns or 0 for thread in threads), split)


def _common_name(names: Iterable[str]) -> str:
    distinct = set(names)
    if len(distinct) > 1:
        distinct = {_NUMBERS.sub("*", name) for name in distinct}
    return distinct.pop() if len(distinct) == 1 else "various"


def add_next_command(page: Page, result: Result) -> None:
    """It is broken into lines here, so that it can be pasted."""
    if not (result.profile and (pieces := _command_pieces(result))):
        return
    page.line()
    what = result.profile.event if result.simulator else "this time"
    page.line(
        Styled(
            f"To count {result.profile.suggested_percent or 0:.0f}% of {what} exactly, by thread:", "faint"
        )
    )
    line, *rest = pieces
    for piece in rest:
        if len(f"{line} {piece} \\") > page.style.width:
            page.line(Styled(f"{line} \\", "strong"))
            line = " "
        line += f" {piece}"
    page.line(Styled(line, "strong"))


def next_command(result: Result) -> str:
    """The command that counts the suggested functions exactly. Empty if there are none."""
    return " ".join(_command_pieces(result))


def _command_pieces(result: Result) -> list[str]:
    if not (result.profile and result.profile.suggested):
        return []
    pieces = ["hwmon --simulate" if result.simulator else "hwmon"]
    if result.simulator and (events := ",".join(event.name for event in result.events)) != DEFAULT_EVENTS:
        pieces.append(shlex.join(["-e", events]))
    pieces += (shlex.join(["-f", name]) for name in result.profile.suggested)
    if result.profile.attached:
        return [*pieces, f"-p {result.pid or 'PID'}", "-t 3"]
    return [*pieces, *map(shlex.quote, result.command)]
