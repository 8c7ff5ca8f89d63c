"""Markdown, as GitHub's own parser reads it."""

import random
import re
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from hwmon.analysis.baseline import compare
from hwmon.report.formats import render
from hwmon.report.markdown.text import prose
from hwmon.report.style import Style
from hwmon.result import Note
from tests.report.samples import FAULTS, region, result, thread
from tests.support import run_hwmon

PIECES = [
    *"\\`*_~|<>[]()!#@&$:.-+=\"'  \n",
    "a",
    "1",
    "www.",
    "http://a.b",
    "me@a.org",
    "&amp;",
    "--",
    "GH-1",
]
OUR_TAGS = {"body", "h3", "h4", "p", "ul", "li", "code", "strong", "br", "details", "summary"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
LINKED_BY_GITHUB = re.compile(r"@\w|#\d|:\w+:|\$|GH-\d")


def parsed(markdown):
    """With raw HTML let through, so that any that a name has brought in shows."""
    html = cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
    return ElementTree.fromstring(f"<body>{html.replace('<br>', '<br/>')}</body>")


def text_of(element):
    return "".join(element.itertext()).strip()


def outside_code(element):
    own = "" if element.tag == "code" else element.text or ""
    return own + "".join(f" {outside_code(child)} {child.tail or ''}" for child in element)


def rows_of(table):
    headers = [text_of(cell) for cell in table.iter("th")]
    return [dict(zip(headers, map(text_of, row), strict=True)) for row in table.find("tbody")]


def markdown_of(whole, comparison=None, **style):
    return render(whole, Style(format="markdown", **style), comparison, None)


def test_any_text_stays_the_same_text():
    chance = random.Random(26)
    for _ in range(5000):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        body = parsed(prose(text))
        assert text_of(body).split() == text.replace("\n", "\\n").split(), text
        assert {element.tag for element in body.iter()} <= {"body", "p", "code"}, text
        assert not LINKED_BY_GITHUB.search(outside_code(body)), text


def test_any_name_stays_in_its_place():
    chance = random.Random(26)
    for _ in range(200):
        name = "".join([*chance.choices(PIECES, k=5), "x"]).strip()
        regions = [region([thread(1, 5, comm=name)], name), *(region([n], f"f{n}") for n in range(4))]
        whole = result(*regions, command=(name,), label=name, notes=(Note("odd", f"{name} is odd."),))
        body = parsed(markdown_of(whole, compare(whole, whole, [(FAULTS, 1)]), header=True, verbose=True))
        assert {element.tag for element in body.iter()} <= OUR_TAGS, name
        assert not LINKED_BY_GITHUB.search(outside_code(body)), name
        comparison, overview, *_ = map(rows_of, body.iter("table"))
        assert comparison[0]["region"] == overview[0]["region"] == name.replace("\n", "\\n")


def test_a_comparison_leads_with_its_verdict(steps, scratch):
    run_hwmon("-o", scratch / "main.json", *steps, input="100 0")
    limit = "--baseline", scratch / "main.json", "--fail-above", "page-faults=5"
    run = run_hwmon("-o", scratch / "comment.MD", *limit, *steps, input="150 0")
    assert run.status == 123 and "rose by 50.00%" in run.stderr
    body = parsed((scratch / "comment.MD").read_text())
    assert text_of(body.find("ul")[0]).endswith(
        "failed: page-faults in work rose by 50.00%, which is above the limit of 5%."
    )
    (row,) = (row for row in rows_of(body.find("table")) if row["what"] == FAULTS)
    assert [row[header] for header in ("region", "baseline", "now", "change")] == [
        "work",
        "100",
        "150",
        "+50.0%",
    ]


def test_thousands_of_regions_fit_in_a_comment_and_the_failing_one_is_there():
    def whole(last):
        return result(
            *(region([1000 + n], f"{'long' * 100}{n}") for n in range(2000)), region([last], "small")
        )

    text = markdown_of(whole(2), compare(whole(2), whole(1), [(FAULTS, 1)]))
    assert len(text) < 65_536 / 2 and rows_of(parsed(text).find("table"))[0]["region"] == "small"
    assert "1,981 other regions" in text


def test_a_sweep_and_a_second_report_in_one_file(steps, scratch):
    summary = "--append", "--format=markdown", "-o", scratch / "summary"
    run_hwmon(*summary, "--sweep", "N=1,2", *steps, input="7 0 9 0")
    run_hwmon(*summary, "--profile", "sleep", "0.1")
    body = parsed((scratch / "summary").read_text())
    assert [row[FAULTS] for row in rows_of(body.find("table"))] == ["7", "9"]
    assert text_of(body.findall("h3")[1]) == "hwmon: sleep 0.1"


@pytest.mark.parametrize("arguments", [["-l"], ["--print-interval", "10", "true"]])
def test_what_has_no_markdown_is_refused(arguments):
    run = run_hwmon("--format", "markdown", *arguments)
    assert run.status == 2 and "Markdown" in run.stderr
