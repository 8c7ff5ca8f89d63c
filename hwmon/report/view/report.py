"""The report for people."""

import functools
import os
import signal
from collections.abc import Sequence

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.findings.choice import Findings, choose_findings
from hwmon.analysis.findings.model import Weight
from hwmon.analysis.matching import never_ran
from hwmon.analysis.merging.intervals import Interval
from hwmon.phrases import plural
from hwmon.report.style import Style, command_line, header_fields
from hwmon.report.view.budgets import add_budgets
from hwmon.report.view.comparison import add_comparison
from hwmon.report.view.detail import EVERYTHING, MOST_THREADS, Detail
from hwmon.report.view.latency import add_latency
from hwmon.report.view.notes import add_findings
from hwmon.report.view.overview import add_overview, has_nesting, ranked, throttled
from hwmon.report.view.page import (
    HELD,
    MARKS,
    OVERHEAD_MARK,
    Page,
    Styled,
    call_status,
    is_held_notably,
    time_cell,
    wall_cell,
)
from hwmon.report.view.ranks import add_ranks
from hwmon.report.view.region_grid import add_counts
from hwmon.report.view.sampled.hotspots import add_hotspots, add_profile
from hwmon.report.view.sampled.simulated import add_simulated_profile
from hwmon.report.view.sampled.summary import add_next_command
from hwmon.report.view.sampled.whole_program import add_totals, add_whole_program
from hwmon.report.view.waits.bars import stacked_bars
from hwmon.report.view.waits.causes import add_causes, has_estimates, waits_notably
from hwmon.report.view.waits.efficiency import add_efficiencies, add_outermost_efficiencies
from hwmon.report.view.waits.locks import add_locks, notable_locks
from hwmon.result import Node, Region, Result, Status, Total

THROTTLED = "throttled: only its first calls were timed"
_MOST_REGIONS_ALONE, _FEWEST_HOT = 4, 3
_MOST_SITES, _MOST_SITES_VERBOSE = 2, 20
_NEGLIGIBLE_PERCENT, _NOTABLE_PERCENT = 1, 10
_LEGEND = {
    Status.APPROXIMATE: "approximate: an estimate, or hwmon may account for over 5% of it",
    Status.SCALED: "scaled: an estimate, from the share of the time in brackets",
    Status.PARTIAL: "partial: a known part is missing",
}


class ReportPages:
    """One result in more or less detail. What takes a pass over all its regions is worked out once."""

    def __init__(self, result: Result, style: Style, comparison: Comparison | None = None) -> None:
        self._result, self._style, self._comparison = result, style, comparison
        self.findings = findings = choose_findings(result)
        if comparison and comparison.notes:
            self.findings = choose_findings(result, comparison.notes)
        self._in_detail = [] if style.totals_only and not style.verbose else most_telling(result, findings)
        self._in_detail += throttled(result) if style.verbose else []
        self._is_whole_program = bool(result.profile and (result.profile.tree or result.simulator))
        self._has_nesting = has_nesting(result)
        self._locks = notable_locks(result)
        self._overview = functools.cache(self._new_overview)
        self._legend = functools.cache(self._new_legend)

    def page(self, detail: Detail = EVERYTHING) -> Page:
        page, result = Page(self._style, detail), self._result
        page.line()
        add_header(page, result)
        _add_title(page, result)
        add_slowdown(page, result)
        self.add_measurements(page)
        if self._comparison:
            add_comparison(page, self._comparison)
        add_budgets(page, result.budgets)
        add_findings(page, self.findings)
        if self._is_whole_program:
            add_next_command(page, result)
        return page

    def add_measurements(self, page: Page) -> None:
        """The regions and the profile, without what is drawn from them."""
        result = self._result
        if (
            self._is_whole_program
            and result.regions
            and not (result.regions[0].threads and page.detail.statistics)
        ):
            add_totals(page, result)
        else:
            self._add_regions(page)
        if result.simulator and result.profile:
            add_simulated_profile(page, result)
        elif result.profile and result.profile.tree:
            add_whole_program(page, result, result.profile)
        elif result.profile:
            add_profile(page, result.profile, result.events)

    def _add_regions(self, page: Page) -> None:
        regions: Sequence[Region] = self._result.regions
        has_overview = self._has_nesting or len(regions) > min(page.detail.regions, _MOST_REGIONS_ALONE)
        if has_overview:
            page.line()
            page.extend(self._overview(page.detail.overview))
            regions = self._in_detail[: page.detail.regions]
            add_outermost_efficiencies(page, self._result, regions)
            with_threads = len(regions) if page.detail.threads else 0
            if rest := len(self._in_detail) - with_threads:
                noun = "more region" if with_threads else "region"
                page.left_out.append(f"the threads of {plural(rest, noun)}")
        for region in regions:
            _add_region(page, self._result, region)
        add_locks(page, self._result, self._locks)
        page.extend(self._legend(has_overview))

    def _new_overview(self, rows: int) -> Page:
        page = Page(self._style, Detail(overview=rows))
        add_overview(page, self._result)
        return page

    def _new_legend(self, has_overview: bool) -> Page:
        page = Page(self._style)
        add_legend(page, self._result, has_overview, shows_throttled=page.style.verbose or not has_overview)
        return page


def interval_page(result: Result, style: Style, interval: Interval, most_rows: int = MOST_THREADS) -> Page:
    page = Page(style, Detail(threads=most_rows))
    span = Styled(str(interval), "strong")
    if len(result.regions) > page.detail.regions:
        page.line(span)
        add_overview(page, result._replace(tree=()))
    else:
        for region in result.regions:
            page.line(span, f"  {region.name or ''}", Styled(_warning(region), "doubtful"))
            add_counts(page, result, region)
    if result.profile:
        add_hotspots(page, result.profile.hotspots[: max(most_rows, _FEWEST_HOT)], result.profile.samples)
    page.line()
    return page


def add_header(page: Page, result: Result) -> None:
    if page.style.header:
        for name, value in header_fields(result).items():
            page.line(Styled(f"{name + ':':9}", "faint"), value, indent=9)
        page.line()


def _add_title(page: Page, result: Result) -> None:
    facts = "".join(f" · {fact}" for fact in run_facts(result, page.style))
    page.line(Styled(command_line(result), "title"), Styled(facts, "faint"), indent=2)


def run_facts(result: Result, style: Style) -> list[str]:
    runs = f"mean of {result.runs} runs" if result.runs > 1 else ""
    facts = [result.label, _ending(result), f"{style.time(result.elapsed_ns)} elapsed", runs]
    facts.append(f"simulated by {result.simulator.name}" if result.simulator else "")
    return [fact for fact in facts if fact]


def add_slowdown(page: Page, result: Result) -> None:
    percent, style = result.slowdown_percent, page.style
    if percent is None and result.slowdown_status is None:
        return
    setup_ns = result.setup_ns or 0
    added = style.time((result.added_ns or 0) - setup_ns)
    text = f"hwmon's set-up took {style.time(setup_ns)}. Apart from that, it " if setup_ns else "hwmon "
    if percent is None:
        text += (
            f"added at least {added} to the busiest thread. The true slowdown cannot be known: its calls, "
            "or its turns on a CPU, are too brief."
        )
    elif percent < _NEGLIGIBLE_PERCENT:
        text += f"slowed the busiest thread by less than {_NEGLIGIBLE_PERCENT}%"
    else:
        text += f"slowed the busiest thread by about {style.figure(round(percent))}%"
        text += "" if result.added_ns is None else f" ({added})"
    if result.slowdown_status is Status.PARTIAL:  # Only in a result that an earlier release saved.
        text += ", or by far more"
    page.line(
        Styled(text, "doubtful" if percent is None or percent >= _NOTABLE_PERCENT else "faint"), indent=2
    )


def _ending(result: Result) -> str:
    if result.exit is None:
        return "still running" if result.command or result.pid else ""
    if result.exit.signal:
        names = {known.value: known.name for known in signal.Signals}
        return f"killed by {names.get(result.exit.signal, f'signal {result.exit.signal}')}"
    return "ended" if result.exit.code is None else f"exit {result.exit.code}"


def _add_region(page: Page, result: Result, region: Region) -> None:
    page.line()
    if region.name is not None:
        ours = Styled(_warning(region), "doubtful")
        found = Styled("".join(f" · {fact}" for fact in found_as(region, page.style)), "faint")
        page.line(Styled(region.name, "heading"), found, ours, indent=2)
        _add_times(page, result, region)
        add_causes(page, region, stacked_bars(region.threads, page.style).causes)
        add_efficiencies(page, region)
    if page.detail.threads:
        _add_rows(page, result, region)
    add_latency(page, result, region)


def _add_rows(page: Page, result: Result, region: Region) -> None:
    has_ranks = bool(region.ranks) and not never_ran(region.total)
    if has_ranks and not page.detail.statistics:
        page.left_out.append("each rank's threads")
    else:
        add_counts(page, result, region)
    if has_ranks:
        add_ranks(page, result, region)


def _warning(region: Region) -> str:
    if region.throttled:
        return f" · {THROTTLED}"
    return " · mostly hwmon's own cost" if region.mostly_overhead else ""


def most_telling(result: Result, findings: Findings) -> list[Region]:
    """The regions that ran: first any that a finding is about, and then the costliest."""
    subjects = {finding.region for finding in findings.first if finding.weight is Weight.PROGRAM}
    return sorted(ranked(result), key=lambda region: region.name not in subjects)


def _add_times(page: Page, result: Result, region: Region) -> None:
    total, style = region.total, page.style
    if not total.wall_ns:
        return
    wall, summed = wall_cell(result, region, style), time_cell(total.wall_ns, region, total, style)
    facts = [f"wall time {wall}"] if wall else []
    if summed != wall:
        threads = sum(bool(thread.calls) for thread in region.threads)
        facts.append(f"{summed} summed over {plural(threads, 'thread') if threads else 'threads'}")
    held_ns = (total.held_ns or 0) if is_held_notably(total) else 0
    probes_ns = min(region.overhead_ns or 0, total.wall_ns) - held_ns
    if held_ns and not waits_notably(total):  # Otherwise it is among the causes below.
        facts[-1] += (
            f": {style.time(total.wall_ns - held_ns)} running or waiting, and {style.time(held_ns)} {HELD}"
        )
    if 100 * probes_ns > _NOTABLE_PERCENT * total.wall_ns:
        facts.append(f"hwmon's probes took {style.time(probes_ns)} or more")
    page.line(" · ".join(facts), indent=2)


def found_as(region: Region, style: Style) -> list[str]:
    """Where its code was found, and the engine that counted it."""
    objects: dict[str, list[str]] = {}
    sites = list(dict.fromkeys(region.sites))
    most = _MOST_SITES_VERBOSE if style.verbose else _MOST_SITES
    for site in sites[:most]:
        kind = "" if site.kind == "function" else f" ({site.kind})"
        objects.setdefault(os.path.basename(site.object), []).append(_readable(site.symbol) + kind)
    facts = [
        f"in {name}" if symbols == [region.name] else f"{', '.join(dict.fromkeys(symbols))} in {name}"
        for name, symbols in objects.items()
    ]
    if len(sites) > most:
        facts.append(plural(len(sites) - most, "more site"))
    if region.engine:
        facts.append(f"{region.engine} engine")
    return facts


def _readable(symbol: str) -> str:
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    from hwmon.symbols.names.source_names import origin_of

    name = origin_of(symbol).name
    return name.plain if name else symbol


def add_legend(page: Page, result: Result, has_overview: bool, shows_throttled: bool = True) -> None:
    shown = [region for region in result.regions if shows_throttled or not region.throttled]
    threads = [thread for region in shown for thread in region.threads]
    sums: list[Total | Node] = [*(region.total for region in shown), *result.tree]
    statuses = {count.status for thread in threads for count in thread.counts.values()}
    counts = [count for row in sums for count in row.counts.values()]
    statuses |= {count.status for count in counts} | {c.self_status for c in counts if c.self_status}
    if any(region.name for region in shown) or page.style.show_time:
        statuses.update(row.wall_status for row in sums)
    if page.style.show_time or any(region.total.wait_ns for region in shown):
        statuses.update(thread.wall_status for thread in threads)
    statuses.update(call_status(region, call) for region in shown for call in region.total.slowest_calls)
    if any(has_estimates(row) for row in sums):
        statuses.add(Status.APPROXIMATE)
    for status, meaning in _LEGEND.items():
        if status in statuses:
            page.line(Styled(MARKS[status], "doubtful"), Styled(f" {meaning}", "faint"), indent=2)
    if has_overview and any(region.mostly_overhead and not region.throttled for region in shown):
        meaning = " mostly hwmon's own cost: the time says little about the program"
        page.line(Styled(OVERHEAD_MARK, "doubtful"), Styled(meaning, "faint"), indent=2)
