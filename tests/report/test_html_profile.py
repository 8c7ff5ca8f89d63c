"""The page of a profile: its flame graph, and the tables beside it."""

import json
import re
from collections import defaultdict

import pytest
from selenium.webdriver import ActionChains, Keys

from hwmon.report.formats import render_several
from hwmon.report.html.sampled.flame import flame_graph
from hwmon.result import (
    Hotspot,
    Note,
    Profile,
    ProfileFunction,
    ProfileNode,
    Simulator,
    ThreadProfile,
    WallSplit,
    add_splits,
)
from tests.browser import window_of_width
from tests.report.pages import HTML, page_of
from tests.report.pages import browser as browser
from tests.report.pages import show as show
from tests.report.samples import MS, region, result
from tests.support import ROOT, run_hwmon

FRAMES = "#flame-chart button"
READ_WIDTHS = """
const whole = document.getElementById("flame-chart").clientWidth;
return [...document.querySelectorAll("#flame-chart button")].map((box) =>
  [box.firstChild.textContent, Math.round(100 * box.getBoundingClientRect().width / whole)]);
"""


def leaf(path, spin=0, idle=0, **causes):
    """The time of a path's own, in ms."""
    split = WallSplit(**{cause: round(ms * MS) for cause, ms in causes.items()})
    names = tuple(path.split() if isinstance(path, str) else path)
    return ProfileNode(names, split.cpu + spin * MS, sum(split), split, idle * MS)


def tree_of(*leaves):
    below = defaultdict(list)
    for each in leaves:
        for depth in range(1, len(each.path) + 1):
            below[each.path[:depth]].append(each)
    return tuple(
        ProfileNode(
            path,
            sum(each.cpu_ns for each in parts),
            sum(each.wall_ns for each in parts),
            add_splits(each.wall_split for each in parts),
            sum(each.idle_ns for each in parts),
            "/usr/bin/prog",
            inlined=path[-1] == "dot",
        )
        for path, parts in below.items()
    )


def thread(tid, comm, idle_in=(), spin=0, **causes):
    own = leaf("", spin, **causes)
    return ThreadProfile(100, tid, comm, 0, (), None, own.cpu_ns, own.wall_ns, own.wall_split, idle_in)


def profiled(tree, threads=(), **fields):
    profile = Profile("task-clock", MS, 500, 0, (), tuple(threads), tree=tree, **fields)
    return result(region([5], name=None), profile=profile)


SOLVER = profiled(
    tree_of(
        leaf("main Solve Solve dot", cpu=300),
        leaf("main Solve", cpu=100),
        leaf("main Solve barrier", condition=100, spin=100),
        leaf("main save", io=300),
        leaf("start worker lock", lock=200),
        leaf("start pool epoll", poll=9000, idle=9000),
    ),
    [
        thread(100, "prog", cpu=400, condition=100, io=300, spin=100),
        thread(101, "worker", lock=200),
        *(thread(102 + n, f"pool-{n}", ("start", "pool", "epoll"), poll=1000) for n in range(9)),
    ],
    functions=(
        ProfileFunction("start", "/usr/bin/prog", 0, 200 * MS, 0),
        ProfileFunction("Solve", "/usr/bin/prog", 500 * MS, 500 * MS, 100 * MS),
        ProfileFunction("dot", "/usr/bin/prog", 300 * MS, 300 * MS, 300 * MS),
    ),
    unnamed_percent=1.5,
    cut_short_percent=0.5,
    suggested=("Solve", "save"),
    suggested_percent=80,
)
SIMULATED = result(
    region([5], name=None),
    simulator=Simulator("valgrind 3", {}),
    profile=Profile(
        "instructions",
        1,
        2000,
        0,
        (
            Hotspot(
                "dot", "/bin/p", 1000, None, "a.c", 7, "s += x;", counts={"instructions": 1000, "misses": 8}
            ),
        ),
        (),
        functions=(
            ProfileFunction(
                "main",
                "/bin/p",
                counts={"instructions": 2000, "misses": 9},
                self_counts={"instructions": 500},
            ),
            ProfileFunction(
                "dot",
                "/bin/p",
                counts={"instructions": 1500, "misses": 9},
                self_counts={"instructions": 1500, "misses": 9},
            ),
        ),
    ),
)


def sections(html):
    return re.findall(r'<section id="([\w-]+)"', html)


def text_of(html):
    return " ".join(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", html, flags=re.S).split())


def widths(page):
    """Each frame's label, with its percentage of the chart's width, level by level."""
    return [tuple(pair) for pair in page.browser.execute_script(READ_WIDTHS)]


def search(page, text):
    page.all("#flame-search")[0].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)
    return page.texts("#flame-matched")[0]


def switch_to(page, measure):
    page.all(f"[name=flame-measure][value={measure}]")[0].click()


def frame(page, name):
    return page.all(FRAMES)[page.texts(f"{FRAMES} b").index(name)]


def test_the_flame_graph_comes_first():
    html = page_of(SOLVER._replace(notes=(Note("odd", "A note."),)))
    assert sections(html)[:4] == ["flame", "findings", "functions", "thread-times"]
    text = text_of(html)
    assert "1.5% in code without a name · 0.5% with a stack that is cut short" in text
    assert "(80% of the time): hwmon -f Solve -f save ./prog 512" in text


def test_the_flame_graph_of_a_series_stands_with_its_last_result():
    steps = [SOLVER._replace(label=f"N={n}") for n in (1, 2)]
    html = render_several(steps, HTML, [None, None])
    assert sections(html).count("flame") == 1
    assert html.index("The rest is about one result") < html.index('id="flame"')


def test_idle_time_is_taken_from_the_cause_that_idle_threads_had():
    frames = flame_graph(SOLVER.profile.tree, HTML)
    (start,) = (each for each in frames if each["name"] == "start")
    assert start["wall"] == {"ns": 200 * MS, "text": "200 ms", "parts": [("lock", 200 * MS, "200 ms")]}
    assert start["idle"] == "9.00 s"


def test_a_simulated_profile_has_no_flame_graph_and_no_samples():
    html = page_of(SIMULATED)
    assert sections(html)[:2] == ["functions", "profile"]
    assert "sample" not in text_of(html).lower()


def test_a_simulated_profile_has_each_count(show):
    page = show(page_of(SIMULATED))
    assert page.table("#functions")[0] == {
        "function": "dot",
        "in": "p",
        "self instructions": "1,500",
        "share of self": "75.0%",
        "instructions": "1,500",
        "self misses": "9",
        "misses": "9",
    }
    assert page.column("#functions", "instructions") == ["1,500", "2,000"]
    assert page.table("#profile") == [
        {
            "function": "dot",
            "in": "a.c:7",
            "source": "s += x;",
            "instructions": "1,000",
            "misses": "8",
            "share": "50.0%",
        }
    ]


def test_a_saved_profile_of_a_real_run_has_the_shares_of_its_json(show, build, scratch):
    program = build(ROOT / "examples" / "particles.c", "-O2", "-fopenmp")
    assert run_hwmon("--profile", "-o", scratch / "run.json", program, 20).status == 0
    assert run_hwmon("--report", scratch / "run.json", "-o", scratch / "run.html").status == 0
    tree = json.loads((scratch / "run.json").read_text())["profile"]["tree"]
    whole = sum(node["cpu_ns"] for node in tree if len(node["path"]) == 1)
    forces = sum(
        node["cpu_ns"]
        for node in tree
        if "forces" in node["path"][-1] and not any("forces" in name for name in node["path"][:-1])
    )
    page = show((scratch / "run.html").read_text())
    switch_to(page, "cpu")
    assert forces and search(page, "forces").endswith(f": {forces / whole:.1%} of the CPU time")


def test_the_switch_changes_widths_and_colours_and_idle_threads_are_left_out(show):
    page = show(page_of(SOLVER))
    assert widths(page) == [
        *(("all threads", 100), ("main", 80), ("start", 20), ("Solve", 50), ("save", 30), ("worker", 20)),
        *(("Solve", 30), ("barrier", 10), ("lock", 20), ("dot", 30)),
    ]
    assert page.texts("#flame-legend li") == ["on CPU 40.0%", "I/O 30.0%", "lock 20.0%", "condition 10.0%"]
    keys = [key.value_of_css_property("background-color") for key in page.all("#flame-legend i")]
    names = ("dot", "save", "lock", "barrier")
    assert [frame(page, name).value_of_css_property("background-color") for name in names] == keys
    assert len(set(keys)) == 4

    switch_to(page, "cpu")
    assert widths(page)[1:] == [("main", 100), ("Solve", 100), ("Solve", 60), ("barrier", 20), ("dot", 60)]
    assert page.texts("#flame-legend li") == ["on CPU 80.0%", "spinning 20.0%"]


def test_a_search_is_plain_text_and_counts_nested_matches_once(show):
    page = show(page_of(SOLVER))
    assert search(page, "sOLV") == "2 matches: 50.0% of the wall time"
    assert page.texts("#flame-chart .match b") == ["Solve", "Solve"]
    assert search(page, "r") == "3 matches: 30.0% of the wall time"  # barrier, start and worker
    switch_to(page, "cpu")
    assert page.texts("#flame-matched") == ["1 match: 20.0% of the CPU time"]
    for text in (".*", "(", "all threads"):
        assert search(page, text) == "No match in the CPU time"
    assert search(page, "") == "" and page.all("#flame-chart .match") == []


def test_a_match_that_is_too_narrow_to_draw_is_marked_and_reached(show):
    page = show(page_of(profiled(tree_of(leaf("main big", cpu=9990), leaf("main tiny", cpu=10)))))
    assert search(page, "tiny") == "1 match: 0.1% of the wall time"
    assert page.texts("#flame-chart .hides-match b") == ["main"]
    page.all("#flame-search")[0].send_keys(Keys.ENTER)
    assert page.texts("#flame-chart .match b") == ["tiny"] and dict(widths(page))["tiny"] == 100


def test_a_click_zooms_and_there_are_ways_back(show):
    page = show(page_of(SOLVER))
    whole = widths(page)
    frame(page, "Solve").click()
    assert widths(page)[2:] == [("Solve", 100), ("Solve", 60), ("barrier", 20), ("dot", 60)]
    frame(page, "main").click()
    assert dict(widths(page))["save"] == 38
    page.all("#flame-back")[0].click()
    assert widths(page) == whole and not page.all("#flame-back")[0].is_enabled()

    frame(page, "save").click()
    switch_to(page, "cpu")  # It has none, so the zoom ends.
    assert dict(widths(page))["dot"] == 60


def test_the_keyboard_moves_and_zooms(show, browser):
    page = show(page_of(SOLVER))
    whole = widths(page)
    page.all("#flame-search")[0].click()
    ActionChains(browser).send_keys(Keys.TAB, Keys.DOWN, Keys.RIGHT, Keys.DOWN, Keys.ENTER).perform()
    assert dict(widths(page)) == dict.fromkeys(["all threads", "start", "worker", "lock"], 100)
    ActionChains(browser).send_keys(Keys.ESCAPE, Keys.UP, Keys.LEFT).perform()
    assert widths(page) == whole and page.texts("#flame-details .code") == ["main"]
    assert page.texts(f"{FRAMES}[tabindex='0'] b") == ["main"]


def test_pointing_at_a_frame_gives_its_details(show, browser):
    page = show(page_of(SOLVER))
    ActionChains(browser, duration=0).move_to_element(frame(page, "dot")).perform()
    assert page.texts("#flame-details p > *") == ["dot", "inlined, in prog"]
    ActionChains(browser, duration=0).move_to_element(frame(page, "main")).perform()
    assert page.texts("#flame-details li") == [
        *("wall time 800 ms (80.0%)", "CPU time 500 ms (100.0%)"),
        *("on CPU 400 ms", "I/O 300 ms", "condition 100 ms"),
    ]


def test_the_tables_leave_out_or_fold_idle_threads(show):
    page = show(page_of(SOLVER))
    headers = page.texts("#functions th")
    assert [[row[header] for header in headers] for row in page.table("#functions")] == [
        ["dot", "300 ms", "60.0%", "300 ms", "60.0%", "300 ms", "prog"],
        ["Solve", "100 ms", "20.0%", "500 ms", "100.0%", "500 ms", "prog"],
        ["start", "0 ns", "0.0%", "0 ns", "0.0%", "200 ms", "prog"],
    ]
    times = [(row["on CPU"], row["blocked"], row["of that, spinning"]) for row in page.table("#busy-threads")]
    assert times == [("400 ms", "400 ms", "100 ms"), ("0 ns", "200 ms", "0 ns")]
    (pool,) = page.table("#idle-threads")
    assert pool["threads"].startswith("9 ") and pool["asleep in"] == "start → pool → epoll"
    page.press("#functions a", "dot")
    assert page.texts("#flame-chart .match b") == ["dot"]


def test_a_program_that_only_slept_says_so(show):
    page = show(page_of(profiled(tree_of(leaf("main pause", sleep=50)))))
    assert not page.all("#flame-empty")[0].is_displayed()
    switch_to(page, "cpu")
    assert page.all("#flame-empty")[0].is_displayed() and widths(page) == []


def test_names_in_a_profile_stay_text(show):
    name = "</script><img id=x src=x onerror=alert(1)>\"'&amp;{{7*7}}<!--\x1b"
    shown = name.replace("\x1b", "\\x1b")
    whole = profiled(
        (leaf([name], cpu=5)._replace(object=name.replace("/", "")),),
        [thread(1, name, cpu=5), thread(2, name, (name,), sleep=5)],
        functions=(ProfileFunction(name, name, 5 * MS, 5 * MS, 5 * MS),),
        suggested=(name,),
    )
    page = show(page_of(whole))
    assert search(page, "<img id=x") == "1 match: 100.0% of the wall time"
    page.all("#flame-chart .match")[0].click()
    assert page.texts("#flame-details p > *") == [shown, f"in {shown.replace('/', '')}"]
    assert page.texts("#flame-chart .match b") == page.column("#functions", "function") == [shown]
    assert page.column("#busy-threads", "thread") == [f"1 {shown}"]
    assert page.column("#idle-threads", "asleep in") == [shown]
    assert "<img id=x" in page.texts(".command")[0] and page.all("#x, img") == []


@pytest.mark.parametrize("width", [390, 640, 1280])
def test_a_large_deep_tree_fits_the_window_and_zooms_into_sight(show, browser, width):
    chains = (leaf([f"long_name_{chain}_{depth}_" for depth in range(400)], cpu=100) for chain in range(10))
    large = SOLVER._replace(profile=SOLVER.profile._replace(tree=tree_of(*chains)))
    with window_of_width(browser, width):
        page = show(page_of(large))
        assert len(widths(page)) == 4001
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert search(page, "_3_350_") == "1 match: 10.0% of the wall time"
        page.all("#flame-search")[0].send_keys(Keys.ENTER)
        chart, match = page.all("#flame-chart")[0].rect, page.all("#flame-chart .match")[0].rect
        assert chart["y"] <= match["y"] < chart["y"] + chart["height"] < chart["y"] + 800
