"""The HTML page, as headless Chromium shows it."""

import json
import os

import pytest

from hwmon.analysis.baseline import compare
from hwmon.report.formats import render_several
from hwmon.result import Bucket, Count, Hotspot, Node, Note, Profile, SlowCall, Status, WallPerCall
from tests.browser import use_colours
from tests.report.pages import HTML, page_of
from tests.report.pages import browser as browser
from tests.report.pages import show as show
from tests.report.samples import FAULTS, MS, parallel, region, render_json, result, thread
from tests.support import ROOT, run_hwmon


def node(path, calls, value, own, status=Status.COUNTED):
    return Node(tuple(path.split()), calls, value, {FAULTS: Count(value, status, self=own)}, status)


NESTED = result(
    *(region([value], name) for name, value in (("outer", 1000), ("big", 900), ("leaf", 300), ("apt", 90))),
    tree=(
        node("outer", 1, 1000, 10),
        node("outer apt", 30, 90, 90, Status.PARTIAL),
        node("outer big", 4, 900, 600),
        node("outer big leaf", 200, 300, 300),
    ),
)


def test_a_real_run_has_the_figures_of_its_json(show, measure, build, scratch):
    program = build(ROOT / "examples" / "particles.c", "-O2", "-fopenmp")
    functions = [word for name in ("step", "forces", "attract", "move") for word in ("-f", name)]
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    run = measure(
        "--engine", "patch", "-e", "page-faults,task-clock", *functions, program, 5, env=environment
    )
    (scratch / "run.json").write_text(json.dumps(run.report))
    assert run_hwmon("--report", scratch / "run.json", "-o", scratch / "run.HTML").status == 0
    page = show((scratch / "run.HTML").read_text())

    nodes = {each["path"][-1]: each for each in run.report["tree"]}
    rows = page.table("#tree", values=True)
    assert len(rows) == len(run.report["tree"]) == 4
    for row, texts in zip(rows, page.table("#tree"), strict=True):
        saved = nodes[row["region"].removeprefix("! ")]
        counts = saved["counts"]
        assert texts[FAULTS].lstrip("~≈≥") == f"{counts[FAULTS]['value']:,}"
        assert row.get("calls, all threads", row["calls"]) == saved["calls"]
        for event, count in counts.items():
            assert (row[event], row[f"self {event}"]) == (count["value"], count["self"])

    page.press("#tree a", next(name for name in page.texts("#tree a") if name.endswith("attract")))
    (attract,) = (each for each in run.report["regions"] if each["name"] == "attract")
    threads = page.table(".chosen .threads", values=True)
    assert len(threads) == 2 and [(row["on CPU"], row["waiting"], row["task-clock"]) for row in threads] == [
        (each["work_ns"], each["wait_ns"], each["counts"]["task-clock"]["value"])
        for each in attract["threads"]
    ]
    assert sum(int(bar.get_attribute("data-calls")) for bar in page.all(".chosen .histogram rect")) == 5


def test_the_tree_sorts_and_folds_with_children_below_their_parent(show):
    page = show(page_of(NESTED))
    assert page.column("#tree", "region") == ["outer", "big", "leaf", "apt"]
    page.press("#tree th button", "calls")
    assert page.column("#tree", "region") == ["outer", "apt", "big", "leaf"]
    assert page.column("#tree", "calls") == ["1", "≥30", "4", "200"]
    page.press("#tree th button", "calls")
    assert page.column("#tree", "region") == ["outer", "big", "leaf", "apt"]
    page.press("#tree th button", "region")
    page.all("#tree .fold")[1].click()
    assert page.column("#tree", "region") == ["outer", "apt", "big"]


def test_the_icicle_is_to_scale_and_zooms(show):
    page = show(page_of(NESTED))

    def widths():
        whole = page.all("#icicle")[0].rect["width"]
        shares = [round(box.rect["width"] / whole, 2) for box in page.all("#icicle button")]
        return dict(zip(page.texts("#icicle button"), shares, strict=True))

    assert widths() == {"outer 1,000": 1, "big 900": 0.9, "leaf 300": 0.3, "apt ≥90": 0.09}
    page.press("#icicle button", "big 900")
    assert widths() == {"outer 1,000": 1, "big 900": 1, "leaf 300": 0.33}


def test_the_heat_map_keeps_marks_and_never_ran(show):
    values = [(0, 100), (0, Count(50, Status.APPROXIMATE)), (1, None), (1, Count(7, Status.SCALED, 0.5))]
    threads = [thread(tid, value, rank=rank) for tid, (rank, value) in enumerate(values)]
    page = show(page_of(result(region(threads))))
    assert page.table(".heat") == [
        {"": "rank 0", "thread 1": "100", "thread 2": "~50"},
        {"": "rank 1", "thread 1": "never ran", "thread 2": "≈7 (50%)"},
    ]
    assert page.column(".threads", FAULTS) == ["100", "~50", "≈7 (50%)"]
    assert "approximate" in page.texts(".legend")[0]


def test_a_figure_that_is_missing_sorts_last_either_way(show):
    page = show(page_of(result(region([Count(None, Status.NOT_COUNTED), 0, 9, 10]))))
    for order in (["10", "9", "0"], ["0", "9", "10"]):
        page.press(".threads th button", FAULTS)
        assert page.column(".threads", FAULTS) == [*order, "not counted"]


def test_only_what_the_result_holds_is_shown_in_light_and_dark(show, browser):
    page = show(page_of(result(region([5], name=None))))
    assert [section.get_attribute("id") for section in page.all("section")] == ["detail", "setting"]
    assert page.all(".heat, .histogram, .split, .places") == []
    reds = []
    for scheme in ("dark", "light"):
        use_colours(browser, scheme)
        colour = page.all("body")[0].value_of_css_property("background-color")
        reds.append(int(colour.removeprefix("rgba(").split(",")[0]))
    assert reds[0] < 64 and reds[1] > 192


def test_names_stay_text(show):
    name = "</script><b id=x>\"'&amp;{{7*7}}<!--"
    hot = Hotspot(name, "/bin/prog", 3, file="a.c", line=7, text=f"  {name}")
    threads = [thread(n, 5, comm=name, rank=n) for n in range(2)]
    whole = result(
        region(threads, name),
        region([1], "inner"),
        command=(name,),
        notes=(Note("odd", f"{name}\x1b"),),
        tree=(Node((name,), 2, 9, {FAULTS: Count(10)}), Node((name, "inner"), 1, 1, {FAULTS: Count(1)})),
        profile=Profile(FAULTS, 1, 4, 0, (hot,), ()),
    )
    page = show(page_of(whole, compare(whole, whole)))
    assert page.all("#x") == [] and page.texts(".finding p")[0] == f"{name}\\x1b"
    assert page.texts("#icicle b")[0] == page.column("#tree", "region")[0] == name
    assert page.column(".chosen .threads", "thread")[0] == f"rank 0: 0 {name}"
    assert page.table("#profile") == [
        {"function": name, "in": "a.c:7", "source": name, "samples": "3", "share": "75.0%"}
    ]


def test_one_slow_call_among_a_million_shows(show):
    work = region([thread(1, 5, calls=1_000_001)], calls_status=Status.APPROXIMATE)
    total = work.total._replace(
        invocations=1_000_001,
        wall_per_call=WallPerCall(1030, 1050, 1080, 1087, 2**24),
        wall_histogram=(Bucket(1024, 1088, 1_000_000), Bucket(2**24, 2**24 + 2**20, 1)),
        slowest_calls=(SlowCall(0, 0.0, 2**24, 1, 1, "worker", {}, held_ns=9 * MS),),
    )
    page = show(page_of(result(work._replace(total=total))))
    fast, slow = (bar.rect for bar in page.all(".histogram rect"))
    assert fast["x"] < slow["x"] and fast["height"] > slow["height"] >= 2
    assert "median ~1.05 µs" in page.texts(".histogram text")
    assert page.texts("article > .doubtful") == [
        "hwmon itself held the thread for 9.00 ms of the slowest call."
    ]


def test_a_sweep_has_its_curve_and_each_step_its_change(show):
    steps = [
        result(parallel([ms] * n), label=f"OMP_NUM_THREADS={n}", elapsed_ns=100 * MS)
        for n, ms in ((1, 80), (2, 40), (4, 32))
    ]
    page = show(render_several(steps, HTML, [compare(step, steps[0]) for step in steps]))
    assert page.column("#scaling", "speed-up") == ["1.00", "2.00", "2.50"]
    points = zip(page.all(".scaling circle"), page.texts(".scaling circle"), strict=True)
    heights = [point.get_attribute("cy") for point, title in points if title.startswith("work,")]
    assert heights == ["100.00%", "50.00%", "33.90%"]  # on a scale of two doublings
    assert page.texts("#baseline-2 .changes span") == ["wall in work", "-50.0%, faster"]


def test_only_the_chosen_region_has_its_threads_drawn(show):
    page = show(page_of(result(*(region([100 - n] * 50, f"f{n}") for n in range(20)))))
    assert len(page.all(".threads tbody tr")) == 50
    page.press("#totals a", "f7")
    assert page.column(".chosen .threads", FAULTS) == ["93"] * 32
    page.press(".chosen .more", "Show all 50 rows")
    assert page.column(".chosen .threads", FAULTS) == ["93"] * 50


@pytest.mark.parametrize("option", [["--append"], ["--print-interval", "10"]], ids=lambda option: option[0])
def test_a_page_cannot_be_added_to(option, tmp_path):
    (path := tmp_path / "old.html").write_text("old")
    run = run_hwmon("-o", path, *option, "echo", "started")
    assert run.status and "one whole page" in run.stderr and not run.stdout and path.read_text() == "old"


def test_a_page_that_cannot_be_written_becomes_a_table_on_stderr(tmp_path):
    (tmp_path / "run.json").write_text(render_json(NESTED))
    run = run_hwmon("--report", tmp_path / "run.json", "--format", "html", "-o", "/dev/full")
    assert run.status == 125 and "Call tree" in run.stderr and "<html" not in run.stderr
