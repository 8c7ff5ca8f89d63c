"""Lines of text, measured in the cells of a terminal."""

import pytest
from rich import cells

from hwmon.report.terminal.text import Text, cell_len
from hwmon.report.view.page import Styled


@pytest.mark.parametrize(
    "text", ["plain", "└ ≈1.5 µs…", "計算", "e\u0301", "\u1112\u1161\u11ab", "🚀", "सूची"]
)
def test_widths_are_those_of_another_library(text):
    assert cell_len(text) == cells.cell_len(text)


@pytest.mark.parametrize(("width", "kept"), [(8, "計算する"), (7, "計算す…"), (6, "計算 …"), (1, "…")])
def test_a_wide_letter_is_not_cut_in_half(width, kept):
    assert Text([Styled("計算する")]).cut_in_middle(width).plain == kept


def test_a_colour_goes_on_in_the_next_line():
    lines = Text([Styled("one "), Styled("two three", "bad")]).wrapped(8)
    assert [line.rstrip().shown(colour=True) for line in lines] == [
        "one \x1b[31mtwo\x1b[0m",
        "\x1b[31mthree\x1b[0m",
    ]
