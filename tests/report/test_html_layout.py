"""The page in narrow windows, as Chromium lays it out."""

import pytest

from hwmon.analysis.baseline import compare
from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.report.formats import render_several
from hwmon.result import Bucket, Count, Node, WallPerCall
from tests.browser import window_of_width
from tests.report.pages import HTML, page_of
from tests.report.pages import browser as browser
from tests.report.pages import show as show
from tests.report.samples import MS, parallel, region, result
from tests.report.test_html_profile import SIMULATED, SOLVER
from tests.report.test_html_waiting import nested, server

LONG = "simulation::solvers::Multigrid<" + "std::vector<double>, " * 8 + "int>::relax"
EVENTS = ("instructions", "cycles", "page-faults", "branch-misses")

# Each of these scripts returns what is wrong. A table may be wider than its card, since it scrolls inside it.
OUTSIDE_ITS_CARD = """
const inCards = document.querySelectorAll(":is(section, .card) :not(.scroll *, .icicle button *, option)");
return [...inCards].filter((each) => {
  const [box, card] = [each, each.closest("section, .card")].map((one) => one.getBoundingClientRect());
  return each.checkVisibility() && box.width && (box.left < card.left || box.right > card.right);
}).map((each) => each.outerHTML.slice(0, 100));
"""
COVERED_LABELS = """
const labels = [...document.querySelectorAll("svg text")]
  .filter((each) => each.checkVisibility({ visibilityProperty: true }));
return labels.filter((label, index) => labels.slice(0, index).some((other) => {
  const [a, b] = [label, other].map((each) => each.getBoundingClientRect());
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
})).map((label) => label.textContent);
"""
PARTED_NAMES = """
return [...document.querySelectorAll(".scroll")].filter((box) => box.checkVisibility()).flatMap((box) => {
  box.scrollLeft = box.scrollWidth;
  const { left, right, width } = box.getBoundingClientRect();
  const isAllInSight = box.scrollWidth <= box.clientWidth;
  const names = box.querySelectorAll(":scope > * > * > tr:not(.detail, .group) > :first-child, .group a");
  return [...names].filter((name) => {
    const own = name.getBoundingClientRect();
    const leavesRoom = isAllInSight || name.matches("a") || own.width < 0.6 * width;
    return name.checkVisibility() && !(own.left >= left - 1 && own.right <= right + 1 && leavesRoom);
  }).map((name) => name.textContent);
});
"""


def deep_tree():
    names = [f"{LONG}{depth}" for depth in range(20)]
    counts = {event: Count(10**12, self=10**9) for event in EVENTS}
    tree = tuple(Node(tuple(names[: depth + 1]), 1, 1000, counts) for depth in range(20))
    return result(*(region([counts], name) for name in names), region([None], LONG), tree=tree)


def compared():
    whole = deep_tree()
    return page_of(whole, compare(whole, whole))


def histogram(median_ms, p99_ms):
    work = region([5])
    total = work.total._replace(
        invocations=2000,
        wall_per_call=WallPerCall(100 * MS, median_ms * MS, p99_ms * MS, 800 * MS, 800 * MS),
        wall_histogram=(Bucket(100 * MS, 101 * MS, 1000), Bucket(799 * MS, 800 * MS, 1000)),
    )
    return page_of(result(work._replace(total=total)))


def job(threads):
    ranks = (
        result(
            parallel([10 + rank + n for n in range(threads)]),
            rank=rank,
            host=f"node{rank // 8}.cluster.example",
        )
        for rank in range(64)
    )
    return page_of(merge_ranks(list(ranks)))


def sweep(*labels):
    steps = [
        result(parallel([ms] * 2**n, LONG), label=label, elapsed_ns=2 * ms * MS)
        for n, (label, ms) in enumerate(zip(labels, (800, 400, 300, 500, 1600), strict=True))
    ]
    return render_several(steps, HTML, [None] * len(steps))


def five_points():
    return sweep(*(f"OMP_NUM_THREADS={2**n}" for n in range(5)))


PAGES = {
    "a deep tree against a baseline": compared,
    "waits and locks": lambda: page_of(server(("main", LONG, "pthread_mutex_lock"), LONG)),
    "a tree by cause": lambda: page_of(nested()),
    "percentiles at the left": lambda: histogram(100, 101),
    "percentiles at the right": lambda: histogram(799, 800),
    "a profile": lambda: page_of(SOLVER),
    "a simulation": lambda: page_of(SIMULATED),
    "64 ranks": lambda: job(1),
    "64 ranks of 16 threads": lambda: job(16),
    "a sweep of five points": five_points,
    "five files": lambda: sweep(*(f"results/of/a/long/night/run{n}.json" for n in range(5))),
}


def unfold(browser):
    browser.execute_script("""
        for (const each of document.querySelectorAll("details")) each.open = true;
        document.querySelector('a[href^="#function="]')?.click();
    """)
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


@pytest.mark.parametrize("name", PAGES)
def test_names_stay_beside_their_figures_and_nothing_leaves_its_card(show, browser, name):
    show(PAGES[name]())
    for width in (390, 640, 1280):
        with window_of_width(browser, width):
            unfold(browser)
            faults = [
                browser.execute_script(each) for each in (OUTSIDE_ITS_CARD, COVERED_LABELS, PARTED_NAMES)
            ]
            assert (width, faults) == (width, [[], [], []])
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_all_64_ranks_fit_one_narrow_screen(show, browser):
    with window_of_width(browser, 390):
        page = show(job(1))
        assert page.texts(".heat tbody th") == [f"rank {rank}" for rank in range(64)]
        (heat,) = page.all(".heat")
        assert heat.rect["height"] < 800 and heat.get_property("scrollWidth") == heat.get_property(
            "clientWidth"
        )


def test_a_narrow_sweep_keeps_the_label_of_every_point(show, browser):
    with window_of_width(browser, 390):
        page = show(five_points())
        unfold(browser)
        shown = {label.text for label in page.all(".scaling text") if label.is_displayed()}
        assert shown >= {"1", "2", "4", "8", "16", "OMP_NUM_THREADS", "1x"}
        assert page.column("#scaling", "speed-up")[-1] == page.texts(".scaling li b")[-1] == "2.00x slower"
