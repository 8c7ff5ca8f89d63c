"""What the page shows of waiting: causes, places, slow calls, locks and efficiencies."""

import json

import pytest
from selenium.webdriver import Keys

from hwmon.analysis.balance import COMMUNICATION_EFFICIENCY, LOAD_BALANCE, PARALLEL_EFFICIENCY, WORK_IMBALANCE
from hwmon.result import (
    Blocked,
    Busiest,
    Count,
    InnerRegion,
    Lock,
    LockPath,
    Node,
    Profile,
    ProfileNode,
    SlowCall,
    Status,
    WallPerCall,
    WallSplit,
    add_splits,
)
from tests.browser import window_of_width
from tests.report.pages import browser as browser
from tests.report.pages import page_of
from tests.report.pages import show as show
from tests.report.samples import FAULTS, MS, parallel, region, result, thread
from tests.support import run_hwmon

CLOCK = "task-clock"
TO_THE_LOCK = ("main", "serve", "update", "pthread_mutex_lock")


def split(**causes):
    """In ms."""
    return WallSplit(**{cause: round(ms * MS) for cause, ms in causes.items()})


def waiting(name, *splits, calls=1, event=CLOCK, **of_total):
    """A region with a thread for each split."""
    threads = [
        thread(100 + n, {event: each.cpu}, calls, work_ns=each.cpu, wall_split=each)._replace(
            wall_ns=sum(each)
        )
        for n, each in enumerate(splits)
    ]
    whole, summed = region(threads, name), add_splits(splits)
    return whole._replace(total=whole.total._replace(wall_split=summed, work_ns=summed.cpu, **of_total))


def node(path, times, calls=1, event=CLOCK, **fields):
    counts = {event: Count(times.cpu, self=times.cpu)}
    fields |= {"work_ns": times.cpu, "wall_split": times, "active_ns": sum(times)}
    return Node(tuple(path.split()), calls, sum(times), counts, **fields)


def call(times, **fields):
    return SlowCall(0, 0.0, sum(times), 100, 100, "worker", {}, wall_split=times, **fields)


def server(path=TO_THE_LOCK, inner="update"):
    """Of 100 calls, each computes for 1 ms. One also waits 300 ms for a lock, and one 100 ms for the disk."""
    locked = Blocked("lock", "futex", path, 300 * MS)
    synced = Blocked("io", "fdatasync", ("main", "serve", "save", "fdatasync"), 100 * MS, Status.APPROXIMATE)
    slowest = (
        call(split(cpu=1, lock=300), blocked_in=(locked,), inside=(InnerRegion(inner, 1, 300 * MS),)),
        call(split(cpu=1, io=100), blocked_in=(synced,), estimated_parts=("io",)),
        call(split(cpu=1)),
    )
    serve = waiting(
        "serve",
        split(cpu=100, lock=300, io=100),
        calls=100,
        invocations=100,
        estimated_parts=("io",),
        blocked_in=(locked, synced),
        slowest_calls=slowest,
        wall_per_call=WallPerCall(MS, MS, 101 * MS, 301 * MS, 301 * MS),
    )
    holder = LockPath(("start_thread", "compact", "usleep"), 150 * MS)
    lock = Lock("table_lock", 0x4040, 100, 300 * MS, (LockPath(path, 300 * MS),), (holder,))
    unnamed = Lock(None, 0x7F00, 100, MS, (LockPath(path, MS),), rank=1)
    return result(serve, locks=(lock._replace(regions={"serve": 300 * MS}), unnamed))


def nested(event=CLOCK):
    """`fetch` is called on two paths. By time on a CPU, `compute` would come first."""
    times = {"serve": split(cpu=20, io=60), "compute": split(cpu=15), "warm": split(cpu=1, io=19)}
    times["fetch"] = split(cpu=2, io=79)
    paths = {path: times[path.split()[-1]] for path in ("serve", "serve compute", "warm")}
    paths |= {"serve fetch": split(cpu=1, io=60), "warm fetch": split(cpu=1, io=19)}
    return result(
        *(waiting(name, each, event=event) for name, each in times.items()),
        tree=tuple(node(path, each, event=event) for path, each in paths.items()),
    )


def lines(page, selector):
    """Each place's time, its share and its words."""
    return [
        [" ".join(part.get_attribute("innerText").split()) for part in each.find_elements("xpath", "span")]
        for each in page.all(f"{selector} .place summary")
    ]


def colours(page, selector):
    return [each.value_of_css_property("background-color") for each in page.all(selector)]


def test_a_region_has_its_split_and_places_with_estimates_marked(show):
    page = show(page_of(server()))
    assert [" ".join(text.split()) for text in page.texts(".split li")] == [
        *("on CPU 100 ms 20%", "lock 300 ms 60%", "I/O ~100 ms ~20%")
    ]
    whole = page.all(".split .cause-bar")[0].rect["width"]
    assert [round(each.rect["width"] / whole, 2) for each in page.all(".split .cause-bar i")] == [
        0.2,
        0.6,
        0.2,
    ]
    lock, disk = lines(page, ".places")
    assert lock[:2] == ["300 ms", "60.0%"] and "pthread_mutex_lock, from update" in lock[2]
    assert disk[:2] == ["~100 ms", "~20.0%"] and "fdatasync, from save" in disk[2]

    path = page.all(".places .path")[0]
    assert not path.is_displayed()
    page.all(".places summary")[0].send_keys(Keys.ENTER)
    assert path.text.split() == list(TO_THE_LOCK)


def test_threads_share_a_scale_and_have_the_colours_of_the_flame_graph(show):
    times = split(cpu=40, runnable=30, lock=20, poll=10)
    profile = Profile(CLOCK, MS, 1, 0, (), (), tree=(ProfileNode(("main",), times.cpu, sum(times), times),))
    page = show(page_of(result(waiting("serve", times, split(cpu=50, sleep=0.1)), profile=profile)))
    names = [text.rpartition(" ")[0] for text in page.texts("#flame-legend li")]
    assert page.texts(".threads th:has(.key)") == names == ["on CPU", "no CPU free", "lock", "poll"]
    assert colours(page, ".threads tr:first-child .cause-bar i") == colours(page, "#flame-legend i")
    assert page.column(".threads", "lock") == ["20.0 ms", "0 ns"]
    whole = page.all(".threads .cause-bar")[0].rect["width"]
    widths = [round(each.rect["width"] / whole, 2) for each in page.all(".threads .cause-bar i")]
    assert widths == [0.4, 0.3, 0.2, 0.1, 0.5, 0, 0, 0]


def test_a_slow_call_stands_below_a_usual_one_and_keeps_its_detail_when_sorted(show):
    page = show(page_of(server()))

    def calls():
        return [row for row in page.table(".slowest") if "wall time" in row]

    assert [(row["wall time"], row["lock"], row["I/O"]) for row in calls()] == [
        *(("1.00 ms", "~0 ns", "~0 ns"), ("301 ms", "300 ms", "0 ns")),
        *(("101 ms", "0 ns", "~100 ms"), ("1.00 ms", "0 ns", "0 ns")),
    ]
    assert calls()[0]["thread"] == "a usual call"
    locked, synced = page.texts(".detail > td > details > summary")
    assert "300 ms in pthread_mutex_lock" in locked and "~100 ms in fdatasync" in synced
    page.press(".detail summary", locked)
    assert lines(page, ".detail")[0][:2] == ["300 ms", "99.7%"]
    assert page.table(".inside") == [
        {
            "regions inside": "update",
            "calls": "1",
            "wall time": "300 ms",
            "usual calls": "none",
            "usual time": "",
        }
    ]
    page.press(".slowest th button", "I/O")
    assert page.texts(".slowest > table > tbody > tr:nth-child(2) summary")[0] == synced


def test_locks_have_their_waiters_and_holders(show):
    page = show(page_of(server()))
    assert [" ".join(text.split()) for text in page.texts(".lock > summary")] == [
        *("table_lock 300 ms at 0x4040 in process 100", "0x7f00 1.00 ms in process 100 of rank 1")
    ]
    assert lines(page, ".lock[open] .waiters") == [["300 ms", "100.0%", "update in serve"]]
    assert lines(page, ".holders") == [["~150 ms", "~50.0%", "compact"]]
    assert page.texts(".waited-in a") == ["serve"]
    assert page.texts(".holders p")[0].startswith("No holder was seen")


def test_a_tree_that_waits_goes_by_wall_time_and_has_no_blank_cells(show):
    page = show(page_of(nested()))
    rows = page.table("#tree")
    assert all(all(row.values()) for row in rows)
    headers = ("region", "wall time", "by cause", "work", "off CPU", "self, of wall time")
    assert [[row[header] for header in headers] for row in rows] == [
        ["serve", "80.0 ms", "I/O 75%", "20.0 ms", "60.0 ms", "4.0%"],
        ["fetch", "61.0 ms", "I/O 98%", "1.00 ms", "60.0 ms", "61.0%"],
        ["compute", "15.0 ms", "on CPU 100%", "15.0 ms", "0 ns", "15.0%"],
        ["warm", "20.0 ms", "I/O 95%", "1.00 ms", "19.0 ms", "0.0%"],
        ["fetch", "20.0 ms", "I/O 95%", "1.00 ms", "19.0 ms", "20.0%"],
    ]
    assert page.texts("#icicle button")[:2] == ["serve 80.0 ms", "warm 20.0 ms"]
    on_cpu, io = colours(page, "#tree-causes i")
    assert colours(page, "#icicle button") == [io, io, io, on_cpu, io]
    assert page.column("#totals", "region") == ["fetch", "serve", "warm", "compute"]


def test_an_event_that_is_no_time_keeps_the_lead(show):
    page = show(page_of(nested(FAULTS)))
    assert page.column("#tree", "region")[:3] == ["serve", "compute", "fetch"]
    assert page.all("#icicle .by-cause") == []


def test_a_team_has_its_efficiencies_and_the_thread_that_it_waited_for(show):
    team = parallel([20, 60], "loop")
    first, second = team.threads
    threads = (
        first._replace(wall_split=split(cpu=20, condition=40)),
        second._replace(wall_split=split(cpu=60), wait_ns=5 * MS),
    )
    metrics = {
        LOAD_BALANCE: 2 / 3,
        COMMUNICATION_EFFICIENCY: 0.9,
        PARALLEL_EFFICIENCY: 0.6,
        WORK_IMBALANCE: 1.5,
    }
    times = split(cpu=80, condition=40)
    team = team._replace(threads=threads, total=team.total._replace(metrics=metrics, wall_split=times))
    late = Busiest(100, 101, "worker", 60 * MS)
    inner = node("main loop", times, 2, wait_ns=45 * MS, metrics={WORK_IMBALANCE: 1.5}, busiest=late)
    page = show(page_of(result(team, waiting("main", split(cpu=1)), tree=(node("main", times), inner))))
    assert [(row["imbalance"], row["busiest"]) for row in page.table("#tree")] == [
        *(("serial", "none"), ("1.50", "101 worker"))
    ]
    assert page.column("#tree", "waiting")[1] == "45.0 ms"
    page.press("#tree a", "loop")
    assert dict(zip(page.texts(".efficiencies dt"), page.texts(".efficiencies b"), strict=True)) == {
        "parallel efficiency": "60.0%",
        "load balance": "66.7%",
        "communication efficiency": "90.0%",
    }
    assert page.texts(".late") == [
        "The others waited for thread 101 (worker), which worked for 60.0 ms. The mean is 40.0 ms."
    ]
    assert LOAD_BALANCE not in page.texts(".chosen .totals dt")
    assert page.column(".chosen .threads", "closing barrier") == ["", "5.00 ms"]


def test_regions_that_are_simply_on_the_cpu_have_nothing_about_waiting(show):
    times = split(cpu=100, runnable=0.5)
    outer = waiting("outer", times, calls=2, slowest_calls=(call(split(cpu=90)), call(split(cpu=10))))
    tree = (node("outer", times, 2), node("outer inner", times))
    page = show(page_of(result(outer, waiting("inner", times), tree=tree)))
    page.press("#tree a", "outer")
    assert page.all(".split, .places, .efficiencies, .detail, .slow[open], #locks, .mix, #tree-causes") == []
    assert "work" not in page.texts("#tree th")


def test_a_result_without_splits_has_work_and_waiting_in_its_bars(show):
    loop = parallel([20, 60], "loop", off=20)
    tree = (Node(("main",), 1, 1, {}), Node(("main", "loop"), 2, loop.total.wall_ns, {}))
    page = show(page_of(result(loop, tree=tree)))
    assert page.column("#tree", "imbalance") == ["", "1.50"]
    assert page.texts(".threads th:has(.key)") == ["work", "waiting", "off CPU"]
    assert page.all(".split") == [] and page.column(".threads", "waiting") == ["40.0 ms", "0 ns"]


def test_names_of_places_and_locks_stay_text(show):
    name = "</script><img id=x src=x>\"'&amp;{{7*7}}\x1b"
    shown = name.replace("\x1b", "\\x1b")
    whole = server((name,), name)
    (serve,) = whole.regions
    odd = Blocked(name, name, (), 9 * MS)
    serve = serve._replace(total=serve.total._replace(blocked_in=(*serve.total.blocked_in, odd)))
    lock = Lock(name, 1, 1, MS, (LockPath((name,), MS),), (LockPath((name,), MS),), regions={name: MS})
    page = show(page_of(whole._replace(regions=(serve,), locks=(lock,))))
    assert page.all("#x, img") == []
    for selector in (".places .path li", ".inside td", ".lock .code", ".holders li", ".waited-in a"):
        assert page.texts(selector)[0] == shown
    assert shown in page.texts(".detail summary")[0]
    assert "\x1b" not in page.texts("main")[0]


@pytest.mark.parametrize("width", [390, 640, 1280])
def test_long_paths_stay_inside_their_card(show, browser, width):
    with window_of_width(browser, width):
        page = show(page_of(server(("main", "Long" * 80, "pthread_mutex_lock"), "Inner" * 40)))
        browser.execute_script("for (const each of document.querySelectorAll('details')) each.open = true")
        card = page.all("#detail")[0].rect
        for each in page.all(".place, .path, .detail > td > *, .split, .lock"):
            assert each.rect["x"] + each.rect["width"] <= card["x"] + card["width"] <= width


def test_a_real_run_has_the_split_the_places_and_the_lock_of_its_json(show, measure, build, scratch):
    run = measure("-f", "visit", build("held_door.c", "-O1", "-g", "-pthread"))
    (scratch / "run.json").write_text(json.dumps(run.report))
    assert run_hwmon("--report", scratch / "run.json", "-o", scratch / "run.html").status == 0
    page = show((scratch / "run.html").read_text())

    total = run.report["regions"][0]["total"]
    (row,) = page.table(".threads", values=True)
    assert row["lock"] == total["wall_split"]["lock"] > 0
    assert any("pthread_mutex_lock, from visit" in words for _, _, words in lines(page, ".places"))
    page.browser.execute_script("document.querySelector('.slow').open = true")
    calls = [row for row in page.table(".slowest", values=True) if "time of day" in row]
    assert [row["lock"] for row in calls[1:]] == [
        each["wall_split"]["lock"] for each in total["slowest_calls"]
    ]
    assert page.texts(".lock > summary .code") == ["door"]
    assert lines(page, ".holders")[0][2].startswith("keep_shut")
