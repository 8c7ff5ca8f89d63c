"""Finding a function on the page, and the links that lead to one."""

import html

import pytest
from selenium.webdriver import Keys

from hwmon.analysis.baseline import compare
from hwmon.result import (
    Count,
    Hotspot,
    Node,
    Profile,
    ProfileFunction,
    SlowCall,
    Status,
    WallPerCall,
    WallSplit,
)
from tests.report.pages import Shown, page_of
from tests.report.pages import browser as browser
from tests.report.pages import show as show
from tests.report.samples import FAULTS, MS, region, result, thread
from tests.report.test_html_profile import SIMULATED, SOLVER, leaf, profiled, tree_of
from tests.report.test_html_waiting import server
from tests.support import wait_until

ODD = "ns::operator+<a, b&>(#%41=é)"
MANY = result(
    *(region([100 - n], f"step_{n}") for n in range(60)),
    region([1], ODD),
    region([None], "unused_a"),
    region([None], "unused_b"),
    region([thread(1, {}, calls=None)], "refused", calls_status=Status.NOT_COUNTED),
)
IS_IN_SIGHT = """
const box = arguments[0].getBoundingClientRect();
return box.height && box.top >= 0 && box.bottom <= innerHeight;
"""


def find(page, text):
    page.all("#find")[0].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)
    return page.texts("#found a")


def go_to(page, text):
    find(page, text)
    page.all("#find")[0].send_keys(Keys.ENTER)
    page.wait()


def in_sight(page, selector):
    """The text of the one element, which must be in the window."""
    (element,) = page.all(selector)
    wait_until(lambda: page.browser.execute_script(IS_IN_SIGHT, element), f"{selector} is in sight")
    return element.get_attribute("textContent").strip()


def test_part_of_a_name_finds_regions_past_the_first_rows(show):
    page = show(page_of(MANY))
    assert "step_57" not in page.column("#totals", "region")
    assert find(page, "EP_5") == ["step_5", *(f"step_{n}" for n in range(50, 60))]
    page.browser.switch_to.active_element.send_keys(Keys.ARROW_DOWN)
    page.browser.switch_to.active_element.send_keys(Keys.ARROW_DOWN)
    page.browser.switch_to.active_element.send_keys(Keys.ENTER)
    page.wait()
    assert in_sight(page, "article.chosen h3").startswith("step_50 ")
    assert page.column(".chosen .threads", FAULTS) == ["50"] and not page.all("#found")[0].is_displayed()
    assert find(page, "absent") == [] and page.texts("#found p")[0].startswith("No function")


def test_a_whole_name_comes_first_and_what_never_ran_last(show):
    page = show(page_of(result(region([None], "reader"), region([9], "read_all"), region([1], "read"))))
    assert find(page, "read") == ["read", "read_all", "reader"]


@pytest.mark.parametrize("name", ["step_57", ODD])
@pytest.mark.parametrize("way", ["search", "table", "list"])
def test_a_regions_link_survives_a_reload(show, name, way):
    page = show(page_of(MANY))
    if way == "search":
        go_to(page, name)
    elif way == "table":
        page.press("#totals .more", "Show all 61 rows")
        page.press("#totals a", name)
    else:
        page.all("#region option")[page.texts("#region option").index(name)].click()
    page.reload()
    assert in_sight(page, "article.chosen h3").startswith(f"{name} ")
    assert page.texts("#region option:checked") == [name]


def test_back_returns_to_the_region_before(show):
    page = show(page_of(MANY))
    go_to(page, "step_7")
    go_to(page, "step_8")
    page.browser.back()
    wait_until(lambda: page.texts("#region option:checked") == ["step_7"], "it is chosen again")


def test_a_link_to_a_name_that_the_page_lacks_says_so(show):
    page = show(page_of(MANY))
    page.browser.get(f"{page.browser.current_url}#region=gone%")
    assert in_sight(page, "#found p").startswith("No function")


@pytest.mark.parametrize(
    ("name", "summary"), [("unused_b", "2 regions never ran"), ("refused", "1 region could not be counted")]
)
def test_regions_without_figures_are_folded_until_one_is_found(show, name, summary):
    page = show(page_of(MANY))
    assert len(page.all(".folded li")) == 3 and not any(
        line.is_displayed() for line in page.all(".folded li")
    )
    go_to(page, name)
    page.reload()
    assert in_sight(page, ".folded .chosen") == name and page.texts(".folded[open] summary") == [summary]


def test_a_function_of_a_profile_has_its_figures_its_callers_and_a_link(show):
    names = [f"f{n}" for n in range(50)]
    tree = tree_of(
        *(leaf(f"main {name}", cpu=100) for name in names[:49]),
        leaf("main f4 f49", cpu=60),
        leaf("main f49", cpu=40),
    )
    functions = tuple(ProfileFunction(name, "/bin/p", 100 * MS, 100 * MS, 100 * MS) for name in names)
    page = show(page_of(profiled(tree, functions=functions)))
    assert "f49" not in page.column("#functions", "function")
    go_to(page, "49")
    page.reload()
    assert in_sight(page, "#function h3") == "f49" and page.column("#function", "self CPU") == ["100 ms"]
    callers = [(row["caller"], row["share of CPU"]) for row in page.table("#function .callers")]
    assert callers == [("f4", "1.2%"), ("main", "0.8%")]
    page.press("#function .callers a", "f4")
    assert page.texts("#flame-chart .match b") == ["f4"]


def test_a_function_is_found_that_only_the_flame_graph_has(show):
    page = show(page_of(SOLVER))
    go_to(page, "sav")
    assert in_sight(page, "#function h3") == "save"
    assert page.table("#function") == [
        {"caller": "main", "share of CPU": "0.0%", "share of wall time": "30.0%"}
    ]


def test_a_function_is_found_without_a_flame_graph(show):
    page = show(page_of(SIMULATED))
    go_to(page, "dot")
    assert page.texts("#function h4") == ["Functions", "Hot lines"]
    hot = tuple(Hotspot(f"f{n}", "/bin/p", 100 - n) for n in range(40))
    page = show(page_of(result(region([5], None), profile=Profile(FAULTS, 1, 4000, 0, hot, ()))))
    go_to(page, "f39")
    assert page.column("#function", "samples") == ["61"]


def test_links_stay_inside_a_notebooks_frame(show, browser):
    frame = (
        f'<iframe sandbox="allow-scripts" width="1100" height="600" srcdoc="{html.escape(page_of(MANY))}">'
    )
    show(f'<!DOCTYPE html><meta charset="utf-8"><link rel="icon" href="data:,">{frame}</iframe>')
    entries = browser.execute_script("return history.length")
    browser.switch_to.frame(0)
    try:
        page = Shown(browser)
        go_to(page, "step_57")
        assert in_sight(page, "article.chosen h3").startswith("step_57 ")
        assert page.column(".chosen .threads", FAULTS) == ["43"]
        page.press("nav > a", "Regions")
        assert in_sight(page, "#totals h2").startswith("Regions")
        page.press("#totals a", "step_3")
        assert in_sight(page, "article.chosen h3").startswith("step_3 ")
        assert browser.execute_script("return location.href") == "about:srcdoc"
    finally:
        browser.switch_to.default_content()
    assert browser.execute_script("return history.length") == entries


def test_show_all_shows_all_and_keeps_the_focus(show, browser):
    page = show(page_of(MANY))
    page.press("#totals .more", "Show all 61 rows")
    (box,) = page.all("#totals .scroll")
    assert len(page.table("#totals")) == 61
    assert box.get_property("scrollHeight") == box.get_property("clientHeight")
    browser.switch_to.active_element.send_keys(Keys.ENTER)
    assert len(page.table("#totals")) == 32 and browser.switch_to.active_element.text == "Show all 61 rows"


def test_a_regions_detail_has_its_self_and_its_callers(show):
    def node(path, calls, ms, faults):
        return Node(tuple(path.split()), calls, ms * MS, {FAULTS: Count(faults)})

    work = region([thread(1, 70, calls=7)._replace(wall_ns=70 * MS)], active_ns=70 * MS)
    work = work._replace(total=work.total._replace(counts={FAULTS: Count(70, self=45)}))
    tree = (
        *(node("a", 1, 90, 90), node("a work", 1, 10, 10), node("a b", 1, 30, 30)),
        *(node("a b work", 2, 20, 20), node("a b work leaf", 1, 15, 25)),
        *(node("b", 1, 40, 40), node("b work", 3, 35, 35), node("work", 1, 5, 5)),
    )
    others = (region([90], "a"), region([70], "b", mostly_overhead=True), region([25], "leaf"))
    page = show(page_of(result(work, *others, tree=tree)))
    go_to(page, "work")
    assert page.texts(".chosen .totals .self") == ["self 55.0 ms", "self 45"]
    assert page.table(".chosen .callers") == [
        {"caller": "! b", "calls": "5", "wall time": "55.0 ms", FAULTS: "55"},
        {"caller": "a", "calls": "1", "wall time": "10.0 ms", FAULTS: "10"},
        {"caller": "outside all regions", "calls": "1", "wall time": "5.00 ms", FAULTS: "5"},
    ]
    page.press(".chosen .callers a", "! b")
    assert in_sight(page, "article.chosen h3").startswith("! b ")


def test_a_region_that_is_mostly_hwmons_has_its_mark_wherever_it_is_named(show):
    whole = server(inner="update")
    regions = (whole.regions[0], region([1], "update"))
    whole = whole._replace(regions=tuple(each._replace(mostly_overhead=True) for each in regions))
    page = show(page_of(whole, compare(whole, whole)))
    go_to(page, "serve")
    for selector in ("#totals", "#found", ".changes", ".group", ".waited-in", ".inside"):
        assert {name[:2] for name in page.texts(f"{selector} a")} == {"! "}


def test_a_call_that_hwmon_held_has_a_mark_and_so_has_the_maximum(show):
    def call(own, held):
        split = WallSplit(cpu=own * MS, hwmon=held * MS)
        return SlowCall(0, 0.0, sum(split), 1, 1, "worker", {}, held_ns=held * MS, wall_split=split)

    work = region([thread(1, 5, calls=1000)])
    total = work.total._replace(
        invocations=1000,
        counts={FAULTS: Count(5)},
        wall_per_call=WallPerCall(MS, MS, MS, 4 * MS, 9 * MS),
        slowest_calls=(call(4, 5), call(4, 0), call(3, 0)),
    )
    page = show(page_of(result(work._replace(total=total))))
    (row,) = page.table("article > .scroll:not(.threads)")
    assert (row["p99"], row["p99.9"], row["max"]) == ("1.00 ms", "4.00 ms", "~9.00 ms")
    page.browser.execute_script("document.querySelector('.slow').open = true")
    times = [row["wall time"] for row in page.table(".slowest") if row["thread"] == "1 worker"]
    assert times == ["~9.00 ms", "4.00 ms", "3.00 ms"] and "approximate" in page.texts(".legend")[0]


def test_a_blank_cell_is_explained_below_its_table(show):
    lines = (
        Hotspot("f", "/bin/p", 3, file="a.c", line=7, text="x++;"),
        Hotspot("g", "/bin/p", 1, file="b.c", line=1),
    )
    page = show(page_of(result(region([5], None), profile=Profile(FAULTS, 1, 4, 0, lines, ()))))
    assert page.column("#profile", "source") == ["x++;", ""]
    (note,) = page.texts(".note")
    assert note == 'Where "source" is blank, the code has no line information, or its file could not be read.'
