"""All regions in one grid: their call tree where they nest, and otherwise their ranking."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.analysis.balance import WORK_IMBALANCE
from hwmon.analysis.matching import never_ran
from hwmon.phrases import listed, plural
from hwmon.report.style import Style
from hwmon.report.view.page import (
    HELD,
    MARKS,
    Cell,
    Column,
    Page,
    Row,
    Styled,
    calls_cell,
    count_cell,
    event_header,
    has_one_thread,
    has_own_calls,
    is_held_notably,
    is_whole_region,
    leading_event,
    program_calls,
    region_label,
    self_cell,
    share_bar,
    size,
    time_cell,
    wall_cell,
)
from hwmon.result import NOT_COUNTED, Count, Node, Region, Result, Status, time_status, worst

_DEEPEST_INDENT = 12
_MOST_IDLE_NAMES = 3
_MOST_THROTTLED = 5


class _Entry(NamedTuple):
    """A region, or a node of the tree. `summed` is the time of all its threads."""

    label: Cell
    calls: str
    wall: str
    summed: str
    counts: Mapping[str, Count]
    imbalance: str = ""
    held: str = ""
    bar: Cell = ""


def has_nesting(result: Result) -> bool:
    return any(len(node.path) > 1 for node in result.tree)


def ranked(result: Result) -> list[Region]:
    """The regions that ran and were measured throughout, those that cost most by themselves first."""
    lead = leading_event(result.events, [region.total for region in result.regions])

    def own_size(region: Region) -> float:
        own = region.total.counts.get(lead or "", NOT_COUNTED).self
        return size(region.total, lead) if own is None else own

    counted = (r for r in result.regions if not (never_ran(r.total) or _is_not_counted(r) or r.throttled))
    return sorted(counted, key=own_size, reverse=True)


def throttled(result: Result) -> list[Region]:
    """The most frequent first."""
    regions = (region for region in result.regions if region.throttled)
    return sorted(regions, key=lambda region: -(program_calls(region) or 0))


def add_overview(page: Page, result: Result) -> None:
    lead = leading_event(result.events, [region.total for region in result.regions])
    if has_nesting(result):
        _add_tree(page, result, lead)
    else:
        _add_ranking(page, result, lead)
    _add_throttled(page, result)
    idle = [region for region in result.regions if never_ran(region.total)]
    _add_names(page, idle, Styled("never ran", "faint"))
    _add_names(page, list(filter(_is_not_counted, result.regions)), Styled("not counted", "doubtful"))


def _is_not_counted(region: Region) -> bool:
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


def _add_ranking(page: Page, result: Result, lead: str | None) -> None:
    if not (regions := ranked(result)):
        return
    largest = max(size(region.total, lead) for region in regions)
    whole = result.whole_counts.get(lead or "")
    entries = [
        _whole(result, region, page.style)._replace(
            bar=share_bar(size(region.total, lead), whole or largest, largest)
        )
        for region in regions[: page.detail.overview]
    ]
    # Regions may nest unseen, so their sum means nothing.
    _add_grid(page, result, [entries], None, "share of all" if whole else "against the top" if lead else "")
    if rest := len(regions) - len(entries):
        page.left_out.append(plural(rest, "smaller region"))


def _add_tree(page: Page, result: Result, lead: str | None) -> None:
    style = page.style
    shown = _costliest(result.tree, lead, page.detail.overview)
    whole = sum(_size(node, lead) for node in result.tree if len(node.path) == 1)
    of_all = result.whole_counts.get(lead or "")
    largest = max((_own_size(node, lead) or 0 for node in shown), default=0)
    regions = {region.name: region for region in result.regions}
    places = Counter(node.path[-1] for node in result.tree)

    def entry(branches: str, node: Node) -> _Entry:
        name, own = node.path[-1], _own_size(node, lead)
        region = regions.get(name)
        label = [Styled(branches, "faint"), *(region_label(region) if region else [Styled(name)])]
        figures = _part(node, region, style)
        if region and places[name] == 1 and is_whole_region(node, region):
            figures = _whole(result, region, style)
        bar = "" if own is None else share_bar(own, of_all or whole, largest)
        return figures._replace(label=label, counts=node.counts, bar=bar)

    rows = list(_in_order(shown))
    entries = [entry(*row) for row in rows]
    # Wall time and the program's calls are known for a region, not for each place that it is called from.
    lacking = {node.path[-1] for (_, node), each in zip(rows, entries, strict=True) if not each.wall}
    sums = [
        _whole(result, region, style)._replace(label=[Styled("all of ", "faint"), *region_label(region)])
        for region in ranked(result)
        if region.name in lacking and places[region.name] > 1
    ]
    room = max(page.detail.overview - len(entries), 0)
    facts = " · all threads · self leaves out the regions below"
    page.line(Styled("Call tree", "heading"), Styled(facts, "faint"), indent=2)
    _add_grid(
        page,
        result,
        [entries, sums[:room]],
        lead,
        "self, of all" if of_all else "share of self" if lead else "",
    )
    if sums[room:]:
        page.left_out.append("more wall times")
    if rest := len(result.tree) - len(shown):
        hidden = whole - sum(_size(node, lead) for node in shown if len(node.path) == 1)
        paths = {node.path for node in shown}
        hidden += sum(_size(n, lead) for n in result.tree if n.path not in paths and n.path[:-1] in paths)
        share = f", with {hidden / (of_all or whole):.1%} of {lead or 'the time'}" if whole > 0 else ""
        page.line(Styled(f"Left out: {plural(rest, 'smaller node')}{share}. JSON has them all.", "faint"))


def _whole(result: Result, region: Region, style: Style) -> _Entry:
    total = region.total
    imbalance = total.metrics.get(WORK_IMBALANCE) if total.wait_ns else None
    calls = calls_cell(program_calls(region), region, style)
    wall = summed = ""
    if total.wall_ns:  # A simulation has no times.
        wall, summed = wall_cell(result, region, style), time_cell(total.wall_ns, region, total, style)
    held = style.time(total.held_ns or 0) if is_held_notably(total) else ""
    return _Entry(
        region_label(region),
        calls,
        wall,
        summed,
        total.counts,
        style.figure(imbalance) if imbalance else "",
        held,
    )


def _part(node: Node, region: Region | None, style: Style) -> _Entry:
    mark = MARKS.get(node.calls_status, "")
    status = time_status(region, node) if region else node.wall_status
    summed = MARKS.get(status, "") + style.time(node.wall_ns) if node.wall_ns else ""
    calls = mark + style.figure(node.calls) if has_own_calls(node, region) else ""
    return _Entry("", calls, summed if has_one_thread(region) else "", summed, node.counts)


def _add_grid(
    page: Page, result: Result, sections: Sequence[Sequence[_Entry]], lead: str | None, bar: str
) -> None:
    """With `lead`, each event has its self beside it. That of `lead` is the last to go for lack of room."""
    style, entries = page.style, [entry for section in sections for entry in section]
    columns: dict[Column, list[Cell]] = {
        Column("region", "name"): [entry.label for entry in entries],
        Column("calls"): [entry.calls for entry in entries],
        Column("wall time"): [entry.wall for entry in entries],
    }
    if any(entry.summed != entry.wall for entry in entries):
        spare = 4 if all(entry.wall for entry in entries) else 2
        columns[Column("all threads", spare=spare)] = [entry.summed for entry in entries]
    columns[Column(HELD, spare=2)] = [entry.held for entry in entries]
    columns[Column("imbalance", spare=1)] = [entry.imbalance for entry in entries]
    cells = [(column, each) for column, each in columns.items() if any(each)]
    for event in result.events:
        if any(event.name in entry.counts for entry in entries):
            counts = [entry.counts.get(event.name, NOT_COUNTED) for entry in entries]
            cells.append(
                (Column(event_header(event)), [count_cell(c, style, unit=event.unit) for c in counts])
            )
            if lead:
                own = Column("self", "beside", spare=3 if event.name == lead else 5)
                cells.append((own, [self_cell(count, style, event.unit) for count in counts]))
    cells.append((Column(bar, "bar", spare=1), [entry.bar for entry in entries]))
    rows: Iterator[Row] = zip(*(each for _, each in cells), strict=True)
    page.grid(
        [column for column, _ in cells], [[next(rows) for _ in section] for section in sections if section]
    )


def _size(node: Node, event: str | None) -> float:
    return node.wall_ns if event is None else node.counts.get(event, NOT_COUNTED).value or 0


def _own_size(node: Node, event: str | None) -> float | None:
    return node.counts.get(event or "", NOT_COUNTED).self


def _costliest(tree: Sequence[Node], event: str | None, most: int) -> list[Node]:
    """The costliest first, each with the nodes above it."""
    by_path = {node.path: node for node in tree}
    chosen: dict[tuple[str, ...], Node] = {}
    for node in sorted(tree, key=lambda node: (-_size(node, event), -node.wall_ns, len(node.path))):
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
