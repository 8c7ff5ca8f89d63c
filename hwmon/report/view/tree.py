"""The call tree, for the table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hwmon.report.style import duration, plural
from hwmon.report.view.page import (
    MARKS,
    Cell,
    Column,
    Page,
    Row,
    Styled,
    count_cell,
    event_header,
    region_label,
    self_cell,
    share_bar,
)
from hwmon.result import NOT_COUNTED, Node, Result

_MOST_ROWS = 40
_DEEPEST_INDENT = 12


def has_nesting(result: Result) -> bool:
    return any(len(node.path) > 1 for node in result.tree)


def add_tree(page: Page, result: Result) -> None:
    """Where no region is nested in another, the tree would only repeat their totals."""
    if not has_nesting(result):
        return
    style = page.style
    events = [event for event in result.events if any(event.name in node.counts for node in result.tree)]
    lead = next((e.name for e in events if any(_size(node, e.name) for node in result.tree)), None)
    shown = _costliest(result.tree, lead)
    whole = sum(_size(node, lead) for node in result.tree if len(node.path) == 1)
    largest = max((_own_size(node, lead) or 0 for node in shown), default=0)
    labels = {region.name: region_label(region) for region in result.regions}

    def row(branches: str, node: Node) -> Row:
        mark = MARKS.get(node.calls_status, "")
        name = labels.get(node.path[-1], [Styled(node.path[-1])])
        cells: list[Cell] = [[Styled(branches, "faint"), *name]]
        cells += [mark + style.figure(node.calls), mark + duration(node.wall_ns)]
        for event in events:
            count = node.counts.get(event.name, NOT_COUNTED)
            cells += [count_cell(count, style), self_cell(count, style)]
        own = _own_size(node, lead)
        return [*cells, "" if own is None else share_bar(own, whole, largest)]

    columns = [Column("region", "name"), Column("calls"), Column("time")]
    for event in events:
        columns += [Column(event_header(event)), Column("self", "beside")]
    columns.append(Column("share of self" if lead else "", "bar"))
    page.line()
    facts = " · all threads · self leaves out the regions below"
    page.line(Styled("Call tree", "heading"), Styled(facts, "faint"), indent=2)
    page.grid(columns, [[row(*each) for each in _in_order(shown)]])
    if rest := len(result.tree) - len(shown):
        hidden = whole - sum(_size(node, lead) for node in shown if len(node.path) == 1)
        paths = {node.path for node in shown}
        hidden += sum(_size(n, lead) for n in result.tree if n.path not in paths and n.path[:-1] in paths)
        share = f", with {hidden / whole:.1%} of {lead or 'the time'}" if whole > 0 else ""
        page.line(Styled(f"Left out: {plural(rest, 'smaller node')}{share}. JSON has them all.", "faint"))


def _size(node: Node, event: str | None) -> float:
    return node.wall_ns if event is None else node.counts.get(event, NOT_COUNTED).value or 0


def _own_size(node: Node, event: str | None) -> float | None:
    return node.counts.get(event or "", NOT_COUNTED).self


def _costliest(tree: Sequence[Node], event: str | None) -> list[Node]:
    """The costliest first, each with the nodes above it."""
    by_path = {node.path: node for node in tree}
    chosen: dict[tuple[str, ...], Node] = {}
    for node in sorted(tree, key=lambda node: (-_size(node, event), -node.wall_ns, len(node.path))):
        for depth in range(1, len(node.path) + 1):
            if len(chosen) == _MOST_ROWS:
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
