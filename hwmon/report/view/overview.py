"""All regions in one grid: their call tree where they nest, and otherwise their ranking."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import TIME_EVENTS
from hwmon.analysis.matching import never_ran
from hwmon.phrases import listed, plural
from hwmon.report.view.overview_grid import OF_ALL_PATHS, OverviewRow, add_entries, node_entry, region_entry
from hwmon.report.view.page import (
    MARKS,
    Column,
    Page,
    Row,
    Styled,
    calls_cell,
    is_whole_region,
    leading_event,
    program_calls,
    region_label,
    share_bar,
)
from hwmon.report.view.waits.causes import waiting_matters
from hwmon.result import NOT_COUNTED, Node, Region, Result, Status, Total, worst

_DEEPEST_INDENT = 12
_LONG_NAME = 24
_MOST_IDLE_NAMES = 3
_MOST_THROTTLED = 5


class _Measure(NamedTuple):
    """What shares and the order go by: the leading event, or wall time where waiting matters."""

    lead: str | None
    by_wall: bool

    def of(self, row: Total | Node) -> float:
        if self.by_wall or self.lead is None:
            return row.wall_ns
        return row.counts.get(self.lead, NOT_COUNTED).value or 0

    def own(self, row: Total | Node, inner_ns: int) -> float | None:
        """`inner_ns` is the wall time of the regions directly inside it."""
        if self.by_wall:
            return max(row.wall_ns - inner_ns, 0)
        return row.counts.get(self.lead or "", NOT_COUNTED).self


def goes_by_wall(result: Result, lead: str | None) -> bool:
    """Where waiting matters, unless an event that is not a time was asked for."""
    roots: list[Node | Total] = [node for node in result.tree if len(node.path) == 1]
    outermost = roots or [region.total for region in result.regions if not region.throttled]
    return lead in (None, *TIME_EVENTS) and waiting_matters(outermost)


def _measure(result: Result) -> _Measure:
    lead = leading_event(result.events, [region.total for region in result.regions])
    return _Measure(lead, goes_by_wall(result, lead))


def _inner_times(tree: Sequence[Node]) -> Counter[tuple[str, ...]]:
    """The wall time of each path's children."""
    inner_ns: Counter[tuple[str, ...]] = Counter()
    for node in tree:
        inner_ns[node.path[:-1]] += node.wall_ns
    return inner_ns


def has_nesting(result: Result) -> bool:
    return any(len(node.path) > 1 for node in result.tree)


def ranked(result: Result) -> list[Region]:
    """The regions that ran and were measured throughout, those that cost most by themselves first."""
    measure = _measure(result)
    inner_ns: Counter[str | None] = Counter()
    for path, wall_ns in _inner_times(result.tree).items():
        inner_ns[path[-1] if path else None] += wall_ns

    def own_size(region: Region) -> float:
        own = measure.own(region.total, inner_ns[region.name])
        return measure.of(region.total) if own is None else own

    counted = (r for r in result.regions if not (never_ran(r.total) or is_not_counted(r) or r.throttled))
    return sorted(counted, key=own_size, reverse=True)


def throttled(result: Result) -> list[Region]:
    """The most frequent first."""
    regions = (region for region in result.regions if region.throttled)
    return sorted(regions, key=lambda region: -(program_calls(region) or 0))


def add_overview(page: Page, result: Result) -> None:
    if has_nesting(result):
        _add_tree(page, result, _measure(result))
    else:
        _add_ranking(page, result, _measure(result))
    _add_throttled(page, result)
    idle = [region for region in result.regions if never_ran(region.total)]
    _add_names(page, idle, Styled("never ran", "faint"))
    _add_names(page, list(filter(is_not_counted, result.regions)), Styled("not counted", "doubtful"))


def is_not_counted(region: Region) -> bool:
    return region.calls_status is Status.NOT_COUNTED and not region.total.wall_ns


def _add_throttled(page: Page, result: Result) -> None:
    if not (regions := throttled(result)):
        return
    shown = regions if page.style.verbose else regions[:_MOST_THROTTLED]
    rows: list[Row] = [
        [region.name or "", calls_cell(program_calls(region), region, page.style)] for region in shown
    ]
    if rest := regions[len(shown) :]:
        status = worst(*(region.calls_status or Status.COUNTED for region in rest))
        calls = MARKS.get(status, "") + page.style.figure(sum(program_calls(region) or 0 for region in rest))
        rows.append([Styled(plural(len(rest), "other"), "summary"), calls])
        page.left_out.append(plural(len(rest), "throttled region"))
    facts = " · too brief and frequent to time · their cost is in their callers' self"
    page.line(Styled("Throttled", "heading"), Styled(facts, "faint"), indent=2)
    page.grid([Column("region", "name"), Column("calls")], [rows])
    page.line(Styled("--slowdown-limit none measures every call.", "faint"), indent=2)


def _add_names(page: Page, regions: list[Region], verdict: Styled) -> None:
    if names := [region.name or "" for region in regions]:
        most = len(names) if page.style.verbose else _MOST_IDLE_NAMES
        page.line(verdict._replace(text=f"{listed(names, most)}: {verdict.text}."), indent=2)


def _add_ranking(page: Page, result: Result, measure: _Measure) -> None:
    if not (regions := ranked(result)):
        return
    largest = max(measure.of(region.total) for region in regions)
    # Without a tree, regions may nest unseen, and then their sum means nothing.
    if measure.by_wall:
        whole = sum(node.wall_ns for node in result.tree)
        header = "of wall time" if whole else "of the top"
    else:
        whole = result.whole_counts.get(measure.lead or "", 0)
        header = "share of all" if whole else "against the top"
        if not measure.lead:
            header = ""
    entries = [
        region_entry(result, region, page.style)._replace(
            bar=share_bar(measure.of(region.total), whole or largest, largest) if header else ""
        )
        for region in regions[: page.detail.overview]
    ]
    add_entries(page, result, entries, None, header, measure.by_wall)
    if rest := len(regions) - len(entries):
        page.left_out.append(plural(rest, "smaller region"))


def _add_tree(page: Page, result: Result, measure: _Measure) -> None:
    shown = _costliest(result.tree, measure, page.detail.overview)
    of_roots = sum(measure.of(node) for node in result.tree if len(node.path) == 1)
    of_all = None if measure.by_wall else result.whole_counts.get(measure.lead or "")
    inner_ns = _inner_times(result.tree)
    own_sizes = {node.path: measure.own(node, inner_ns[node.path]) for node in shown}
    largest = max((own or 0 for own in own_sizes.values()), default=0)
    regions = {region.name: region for region in result.regions}
    places = Counter(node.path[-1] for node in result.tree)
    scope = "" if page.style.verbose else _common_scope([node.path[-1] for node in shown])

    def entry(branches: str, node: Node) -> OverviewRow:
        name, own = node.path[-1], own_sizes[node.path]
        region = regions.get(name)
        *mark, _ = region_label(region) if region else [Styled(name)]
        label = [Styled(branches, "faint"), *mark, Styled(name.removeprefix(scope))]
        if region and places[name] == 1 and is_whole_region(node, region):
            figures = region_entry(result, region, page.style)
            figures = figures._replace(row=figures.row._replace(counts=node.counts))
        else:
            figures = node_entry(node, region, page.style)
        bar = "" if own is None else share_bar(own, of_all or of_roots, largest)
        return figures._replace(label=label, bar=bar)

    entries = [entry(*row) for row in _in_order(shown)]
    facts = " · all threads · "
    facts += "by wall time" if measure.by_wall else "self leaves out the regions below"
    facts += f" · in {scope.removesuffix('::')}" if scope else ""
    if any(each.p99.startswith(OF_ALL_PATHS) for each in entries):
        facts += f" · {OF_ALL_PATHS} of all paths"
    page.line(Styled("Call tree", "heading"), Styled(facts, "faint"), indent=2)
    add_entries(page, result, entries, measure.lead, _self_header(measure, bool(of_all)), measure.by_wall)
    if rest := len(result.tree) - len(shown):
        paths = {(), *own_sizes}
        hidden = sum(measure.of(n) for n in result.tree if n.path not in paths and n.path[:-1] in paths)
        what = "the wall time" if measure.by_wall else measure.lead or "the time"
        share = f", with {hidden / (of_all or of_roots):.1%} of {what}" if of_roots > 0 else ""
        page.line(Styled(f"Left out: {plural(rest, 'smaller node')}{share}. JSON has them all.", "faint"))


def _self_header(measure: _Measure, is_of_all: bool) -> str:
    if measure.by_wall:
        return "self share"
    if is_of_all:
        return "self, of all"
    return "share of self" if measure.lead else ""


def _common_scope(names: Sequence[str]) -> str:
    """The outermost namespace with its colons, if all these names are in it and some are long."""
    scope = names[0].partition("::")[0] + "::" if names else ""
    is_common = scope[:-2].isidentifier() and all(name.startswith(scope) for name in names)
    return scope if is_common and max(map(len, names)) > _LONG_NAME else ""


def _costliest(tree: Sequence[Node], measure: _Measure, most: int) -> list[Node]:
    """The costliest first, each with the nodes above it."""
    by_path = {node.path: node for node in tree}
    chosen: dict[tuple[str, ...], Node] = {}
    for node in sorted(tree, key=lambda node: (-measure.of(node), -node.wall_ns, len(node.path))):
        for depth in range(1, len(node.path) + 1):
            if len(chosen) == most:
                return list(chosen.values())
            if (above := by_path.get(node.path[:depth])) is None:
                break
            chosen[above.path] = above
    return list(chosen.values())


def _in_order(nodes: Sequence[Node]) -> Iterator[tuple[str, Node]]:
    """Depth first, each with the branches that are drawn before its name."""
    children = defaultdict[tuple[str, ...], list[Node]](list)
    for node in nodes:
        children[node.path[:-1]].append(node)

    def below(path: tuple[str, ...], trunk: str) -> Iterator[tuple[str, Node]]:
        for node in children[path]:
            is_last = node is children[path][-1]
            branch, further = ("└ ", "  ") if is_last else ("├ ", "│ ")
            if len(path) > _DEEPEST_INDENT:  # Further indents would leave no room for the name.
                branch, further = f"{len(path) + 1}: ", ""
            yield trunk + branch, node
            yield from below(node.path, trunk + further)

    for root in children[()]:
        yield "", root
        yield from below(root.path, "")
