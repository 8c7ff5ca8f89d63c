"""What --profile shows of the whole program: its flame graph, its functions and its threads' times."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hwmon.phrases import plural
from hwmon.report.html.causes import CAUSE_NAMES
from hwmon.report.html.sampled.flame import flame_graph
from hwmon.report.html.sampled.functions import counted_functions, timed_functions
from hwmon.report.html.tables import BarPiece, Datum, Table, marked, table_of
from hwmon.report.style import Style
from hwmon.report.view.sampled.summary import ThreadGroup, idle_groups, next_command, thread_groups
from hwmon.result import Profile, Result, ThreadProfile, add_splits

_MOST_THREAD_ROWS = 1000
_IDLE_PATH_ENDS = 3


class ThreadTimes(NamedTuple):
    """Each row of `table` has a bar in `bars`, and `causes` are those that are in any bar."""

    table: Table
    bars: Sequence[Sequence[BarPiece]]
    causes: Sequence[str]
    idle: Table


class ProgramView(NamedTuple):
    """`covered` says how much of the run the functions of `command` stand for."""

    flame: Sequence[Mapping[str, object]] | None
    facts: Sequence[str]
    functions: Table
    threads: ThreadTimes | None
    command: str
    covered: str


def program_view(result: Result, style: Style) -> ProgramView | None:
    profile = result.profile
    if not profile or not (profile.tree or profile.functions):
        return None
    whole = profile.event if result.simulator else "time"
    percent = profile.suggested_percent
    return ProgramView(
        flame=flame_graph(profile.tree, style) if profile.tree else None,
        facts=_facts(profile),
        functions=(counted_functions if result.simulator else timed_functions)(profile, style),
        threads=None if style.totals_only else _thread_times(profile.threads, style),
        command=next_command(result),
        covered="" if percent is None else f"{percent:.0f}% of the {whole}",
    )


def _facts(profile: Profile) -> list[str]:
    facts = [plural(profile.samples, "sample")]
    if profile.lost:
        facts.append(f"{profile.lost:,} lost")
    if profile.unnamed_percent is not None:
        facts.append(f"{profile.unnamed_percent:.1f}% in code without a name")
    if profile.cut_short_percent is not None:
        facts.append(f"{profile.cut_short_percent:.1f}% with a stack that is cut short")
    return facts


def _thread_times(threads: Sequence[ThreadProfile], style: Style) -> ThreadTimes | None:
    busy, idle = thread_groups(threads, _MOST_THREAD_ROWS), idle_groups(threads)
    if not (busy or idle):
        return None
    longest = max((group.wall_ns for group in busy), default=0)
    in_all = add_splits(group.wall_split for group in busy)._asdict()
    return ThreadTimes(
        table=_busy_table(busy, style),
        bars=[_bar(group, longest, style) for group in busy],
        causes=[cause for cause, time in in_all.items() if time],
        idle=table_of([_idle_row(group, style) for group in idle], ["threads", "asleep in"]),
    )


def _busy_table(groups: Sequence[ThreadGroup], style: Style) -> Table:
    """A time that no thread has is left out."""
    times = list(map(_times_of, groups))
    shown = [name for name in times[0] if any(row[name] for row in times)] if times else []
    rows = [
        {"thread": Datum(group.label)} | {name: marked(own[name], None, style, "ns") for name in shown}
        for group, own in zip(groups, times, strict=True)
    ]
    return table_of(rows, ["thread"])


def _times_of(group: ThreadGroup) -> dict[str, int]:
    split = group.wall_split
    return {
        "wall time": group.wall_ns,
        CAUSE_NAMES["cpu"]: split.cpu,
        CAUSE_NAMES["runnable"]: split.runnable,
        "blocked": group.wall_ns - split.cpu - split.runnable - split.hwmon,
        "of that, spinning": max(group.cpu_ns - split.cpu, 0),
        CAUSE_NAMES["hwmon"]: split.hwmon,
    }


def _bar(group: ThreadGroup, longest_ns: int, style: Style) -> list[BarPiece]:
    return [
        BarPiece(cause, time / longest_ns, marked(time, None, style, "ns"))
        for cause, time in group.wall_split._asdict().items()
        if time
    ]


def _idle_row(group: ThreadGroup, style: Style) -> dict[str, Datum]:
    path = group.idle_in
    if len(path) > 2 * _IDLE_PATH_ENDS + 1:
        path = (*path[:_IDLE_PATH_ENDS], "…", *path[-_IDLE_PATH_ENDS:])
    return {
        "threads": Datum(group.label),
        "asleep in": Datum(" → ".join(path)),
        "wall time": marked(group.wall_ns, None, style, "ns"),
    }
