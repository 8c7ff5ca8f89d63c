"""The report of --profile."""

from collections.abc import Sequence

from hwmon.phrases import listed, plural
from hwmon.report.view.page import Column, Page, Styled, count_cell
from hwmon.report.view.sampled.hotspots import add_hotspots
from hwmon.report.view.sampled.paths import (
    PathTree,
    add_filled_columns,
    add_paths,
    brief_name,
    own_part,
)
from hwmon.report.view.sampled.summary import ThreadGroup, idle_groups, thread_groups
from hwmon.report.view.waits.causes import waits_cell
from hwmon.result import LEFT_OUT, NOT_COUNTED, Profile, Result, label_of

_MOST_PATHS, _FEWEST_PATHS, _PATHS_IF_VERBOSE = 24, 8, 200
_MOST_THREADS, _MOST_IDLE_PLACES, _MOST_OWN = 5, 3, 5
_LEAST_OWN_SHARE = 0.01
_FEW_SAMPLES = 20


def add_whole_program(page: Page, result: Result, profile: Profile) -> None:
    tree, style = PathTree(profile.tree), page.style
    page.line()
    page.line(
        Styled("Where the time went", "heading"), Styled(_facts(result, profile, tree), "faint"), indent=2
    )
    add_paths(page, tree, _most_paths(page))
    if any(spot.line or spot.address for spot in profile.hotspots) or style.verbose:
        page.line()
        add_hotspots(page, profile.hotspots, profile.samples)
    else:
        _add_own_code(page, profile, tree.cpu_ns)
    if profile.threads and not style.totals_only:
        page.line()
        _add_threads(page, thread_groups(profile.threads, None if style.verbose else _MOST_THREADS))
        _add_idle(page, idle_groups(profile.threads))


def _most_paths(page: Page) -> int:
    """Where the threads must take fewer rows to fit the screen, so must the paths."""
    if page.style.verbose:
        return _PATHS_IF_VERBOSE
    if page.detail.statistics:
        return _MOST_PATHS
    return min(max(page.detail.threads * 2 // 3, _FEWEST_PATHS), _MOST_PATHS - 2)


def _facts(result: Result, profile: Profile, tree: PathTree) -> str:
    facts = [plural(profile.samples, "sample")]
    facts.append("all threads" if result.runs == 1 else f"all threads of {result.runs} runs")
    if tree.has_recursion:
        facts.append("recursion folded")
    if profile.unnamed_percent is not None:
        facts.append(f"{profile.unnamed_percent:.0f}% unnamed")
    if (profile.cut_short_percent or 0) >= 0.5:
        facts.append(f"{profile.cut_short_percent:.0f}% cut short")
    return "".join(f" · {fact}" for fact in facts)


def _add_own_code(page: Page, profile: Profile, cpu_ns: int) -> None:
    """A function with many callers may have no large path."""
    own = [(each.function, each.self_ns / (cpu_ns or 1)) for each in profile.functions]
    if any(name == LEFT_OUT for name, _ in own):
        own = [
            (label_of(spot.function, spot.object), spot.samples / profile.samples)
            for spot in profile.hotspots
        ]
    hottest = sorted(own, key=lambda item: -item[1])[:_MOST_OWN]
    shares = [f"{brief_name(name)} {share:.0%}" for name, share in hottest if share > _LEAST_OWN_SHARE]
    if shares and profile.samples >= _FEW_SAMPLES:
        page.line(Styled("CPU time in own code: ", "faint"), ", ".join(shares), indent=2)


def _add_threads(page: Page, groups: Sequence[ThreadGroup]) -> None:
    time = page.style.time
    spinning = [group.cpu_ns - group.wall_split.cpu for group in groups]
    blocked = [max(group.wall_ns - group.cpu_ns - group.wall_split.runnable, 0) for group in groups]
    columns = {
        Column("thread", "name"): [group.label for group in groups],
        Column("on a CPU"): [time(group.cpu_ns) for group in groups],
        Column("spinning"): [time(ns) if ns > 0 else "" for ns in spinning],
        Column("ready"): [time(group.wall_split.runnable) for group in groups],
        Column("blocked"): list(map(time, blocked)),
        Column("waiting", "text", spare=1): [waits_cell(group.wall_split) for group in groups],
    }
    add_filled_columns(page, columns)


def _add_idle(page: Page, groups: Sequence[ThreadGroup]) -> None:
    if not groups:
        return
    places = [f"{group.threads:,} in {_idle_place(group)}" for group in groups]
    threads = plural(sum(group.threads for group in groups), "idle thread")
    most = len(places) if page.style.verbose else _MOST_IDLE_PLACES
    page.line(Styled(f"{threads}, left out above: {listed(places, most)}", "faint"), indent=2)


def _idle_place(group: ThreadGroup) -> str:
    *callers, call = own_part(group.idle_in)
    named = [name for name in callers if not name.startswith("[")] or callers
    return " from ".join(map(brief_name, (call, *named[-1:])))


def add_totals(page: Page, result: Result) -> None:
    """One line, in place of the table of threads."""
    counts = result.regions[0].total.counts
    if result.regions[0].threads:
        page.left_out.append("each thread's counts")
    parts = [
        part
        for event in result.events
        for part in (
            Styled(f" · {event.name} ", "faint"),
            count_cell(counts.get(event.name, NOT_COUNTED), page.style, unit=event.unit),
        )
    ]
    page.line(Styled("Counted", "faint"), *parts, indent=2)
