"""pfmon's lines: COUNT EVENT COMMAND (PID,TID,PPID). Any other line starts with # or a CPU or socket."""

from collections.abc import Iterator, Sequence

from hwmon.analysis.baseline import Change, Comparison, in_reading_order
from hwmon.analysis.matching import never_ran
from hwmon.analysis.merging.intervals import Interval
from hwmon.report.style import Style, header_fields, place, printable, rows_without_overlap
from hwmon.result import Count, Hotspot, Profile, Region, Result, Shared, Thread

_COUNT_WIDTH = 26


def render(
    result: Result, style: Style, comparison: Comparison | None = None, interval: Interval | None = None
) -> str:
    lines = [f"# {name}: {value}" for name, value in header_fields(result).items()] if style.header else []
    if result.label:
        lines.append(f"# label: {result.label}")
    if interval:
        lines.append(f"# interval: {interval}")
    for region in result.regions:
        if len(result.regions) > 1:
            lines.append(f"# region: {region.name}")
        lines += _region(region, style)
    if result.profile:
        lines += _profile(result.profile, style)
    if comparison:
        lines += (_change(change, style) for changes in in_reading_order(comparison) for change in changes)
    if style.show_time and not interval:
        minutes, seconds = divmod(round(result.elapsed_ns / 1e9, 3), 60)
        lines.append(f"# real {minutes // 60:.0f}h{minutes % 60:02.0f}m{seconds:06.3f}s")
    return "".join(printable(line) + "\n" for line in lines)


def _region(region: Region, style: Style) -> Iterator[str]:
    for row in rows_without_overlap(region, style):
        before = f"{row.scope.upper()}{row.id:<3} " if isinstance(row, Shared) else ""
        after = (
            f" {row.command or row.comm} ({row.pid},{row.tid},{row.ppid})" if isinstance(row, Thread) else ""
        )
        for name, count in row.counts.items():
            yield f"{before}{_count(count, style, never_ran(row))} {name}{after}"
        for name in style.own_metrics:
            if name in row.metrics:
                yield f"# {before}{style.figure(row.metrics[name])} {name}{after}"


def _count(count: Count, style: Style, idle: bool) -> str:
    missing = "never-ran" if idle else "not-counted"
    return (missing if count.value is None else style.exact(count.value)).rjust(_COUNT_WIDTH)


def _profile(profile: Profile, style: Style) -> Iterator[str]:
    yield f"# samples of {profile.event}: {profile.samples}, lost: {profile.lost}"
    yield from _hotspots(profile.hotspots, profile.samples)
    if style.totals_only:
        return
    for thread in profile.threads:
        yield f"# samples in {thread.comm} ({thread.pid},{thread.tid}): {thread.samples}"
        yield from _hotspots(thread.hotspots, thread.samples)


def _hotspots(hotspots: Sequence[Hotspot], samples: int) -> Iterator[str]:
    for hotspot in hotspots:
        share = hotspot.samples / (samples or 1)
        yield f"# {hotspot.samples:10} {share:7.2%} {place(hotspot)} <{hotspot.object}>"


def _change(change: Change, style: Style) -> str:
    before, after = (_count(Count(value), style, False).strip() for value in (change.before, change.after))
    percent = "" if change.percent is None else f" {change.percent:+.2f}%"
    return f"# baseline: {change.subject}: {before} -> {after}{percent} {change.verdict}"
