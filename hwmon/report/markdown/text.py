"""Pages of the view as GitHub's Markdown.

A backslash cannot keep a name as text, because GitHub looks for @mentions, #issues and :emoji: after it has
parsed the Markdown. It does not look inside code. So every word that is not plainly harmless becomes code.
"""

import re
from collections.abc import Iterator, Sequence

from hwmon.report.style import printable
from hwmon.report.view.page import Column, Grid, Page, Row, Styled, parts_of

_HARMLESS = re.compile(r"(?:[^\W_]|[-+=.,;()%/'\"!?±≥≈·…\u00d7])*:?")
_LINKED = re.compile(r"www\.|gh-\d", re.IGNORECASE)
_OPTION = re.compile(r"--?[a-zA-Z]")
_WORDS = re.compile(r"\[[\w ]+\][^ ]*|[^ ]+")
"""A name such as [OpenMP barrier] is one word."""
_WORD = re.compile(r"([(]*)(.*?)([.,;:]?)")
_MARKED_FIGURE = re.compile(r"[*~]+[-+\d.,%x]*")
_LIST_MARKER = re.compile(r"^(\d+)(?=[.)](?: |$))|^(?=[-+=]+(?: |$))")
_BRANCHES = re.compile(r"^[ │├└]+")
_VERDICT_ROLES = ("good", "bad", "failure")
_NUMBER_KINDS = ("number", "metric", "beside")
_LONGEST_NAME = 100
_MOST_COLUMNS = 10
"""About as many as the width of a comment holds."""


def code(text: str) -> str:
    text = printable(text).strip()
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " if "`" in text else ""
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def name(text: str) -> str:
    """A C++ name can fill a comment by itself, and says most at its end."""
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 3]}…{text[-2 * _LONGEST_NAME // 3 :]}"
    return code(text)


def prose(text: str) -> str:
    """One line, which may stand at the start of a paragraph or of a list's item."""
    line = " ".join(map(_word, _WORDS.findall(printable(text))))
    return _LIST_MARKER.sub(r"\1\\", line)


def _word(word: str) -> str:
    if _HARMLESS.fullmatch(word) and not (_LINKED.search(word) or _OPTION.match(word)):
        return word
    if _MARKED_FIGURE.fullmatch(word):
        return re.sub(r"[*~]", r"\\\g<0>", word)
    match = _WORD.fullmatch(word)
    assert match
    opening, inside, closing = match.groups()
    if inside.endswith(")") and "(" not in inside:
        inside = inside[:-1]
        closing = ")" + closing
    return opening + code(inside) + closing


def blocks(page: Page) -> Iterator[str]:
    """Each is to stand between empty lines."""
    for block in page.blocks:
        if isinstance(block, Grid):
            yield _table(block, keeps_spares=page.style.verbose)
        elif parts := [part for cell in block.parts for part in parts_of(cell) if part.text]:
            yield _paragraph(parts)


def _plain(parts: Sequence[Styled]) -> str:
    return "".join(part.text for part in parts)


def _paragraph(parts: Sequence[Styled]) -> str:
    first, *rest = parts
    if first.role == "strong" and not rest:  # A command to be pasted.
        return code(first.text)
    if first.role in ("heading", "title") and first.text.strip():
        lead = name(first.text) if first.role == "title" else prose(first.text)
        return f"**{lead}** {prose(_plain(rest))}".rstrip()
    if any(part.role == "bar" for part in parts):  # A histogram needs letters of one width.
        return code(_plain(parts))
    return prose(_plain(parts))


def _table(grid: Grid, keeps_spares: bool) -> str:
    """As in the terminal, a row that has nothing but its labels is left out. So is an empty column."""
    rows = [_cells(grid.columns, row) for section in grid.sections for row in section]
    rows = [row for row in rows if any(row[grid.labels :])]
    used = [at for at in range(len(grid.columns)) if any(row[at] for row in rows)]
    spares = sorted(
        (at for at in used if grid.columns[at].spare), key=lambda at: (grid.columns[at].spare, at)
    )
    while spares and len(used) > _MOST_COLUMNS and not keeps_spares:
        used.remove(spares.pop())
    headers = [prose(column.header) for column in grid.columns]
    rules = ["--:" if column.kind in _NUMBER_KINDS else "---" for column in grid.columns]
    lines = (" | ".join(row[at].replace("|", r"\|") for at in used) for row in (headers, rules, *rows))
    return "\n".join(f"| {line} |" for line in lines) if rows else ""


def _cells(columns: Sequence[Column], row: Row) -> list[str]:
    return [_cell(column.kind, parts_of(cell)) for column, cell in zip(columns, row, strict=True)]


def _cell(kind: str, parts: Sequence[Styled]) -> str:
    text = _plain(parts)
    if not text.strip():
        return ""
    if kind == "bar":
        return code(text)
    if kind in ("name", "source") and parts[0].role != "summary":
        # A browser would collapse the spaces that indent a tree.
        branches = match[0] if kind == "name" and (match := _BRANCHES.match(text)) else ""
        return branches.replace(" ", "&ensp;") + name(text[len(branches) :])
    is_verdict = len(parts) == 1 and parts[0].role in _VERDICT_ROLES
    return f"**{prose(text)}**" if is_verdict else prose(text)
