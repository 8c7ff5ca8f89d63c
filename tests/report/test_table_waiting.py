"""What the table says of waiting: causes, places, slow calls, locks, efficiencies and the tree."""

import os

import pytest
from rich.cells import cell_len

from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.metrics import add_metrics
from hwmon.plan import EventRequest
from hwmon.result import (
    Blocked,
    Bucket,
    Count,
    Lock,
    LockPath,
    Node,
    PerCall,
    SlowCall,
    Status,
    WallPerCall,
    WallSplit,
    add_splits,
)
from tests.report.samples import FAULTS, MS, parallel, region, thread
from tests.report.test_one_screen import CLOCK, timed
from tests.report.test_table import rows, table
from tests.support import run_hwmon

ROW_LOCK = Blocked("poll", "epoll_wait", ("main", "ProcSleep", "WaitLatch", "epoll_wait"), 60 * MS)


def split(**parts):
    return WallSplit(**{cause: round(ms * MS) for cause, ms in parts.items()})


def waiting(name, *splits, **of_total):
    """A region with one thread for each split."""
    threads = [
        thread(100 + n, {CLOCK.name: each.cpu}, wall_split=each, work_ns=each.cpu)._replace(wall_ns=sum(each))
        for n, each in enumerate(splits)
    ]
    whole = region(threads, name, active_ns=max(map(sum, splits)))
    summed = add_splits(splits)
    return whole._replace(total=whole.total._replace(wall_split=summed, work_ns=summed.cpu, **of_total))


def with_a_tail(name="handler"):
    """One call in 200 waits for 60 ms, and each works for 0.2 ms."""
    slow = SlowCall(0, 0, 60_200_000, 100, 100, "worker", {}, wall_split=split(cpu=0.2, poll=60))
    return waiting(
        name,
        split(cpu=40, poll=60),
        calls=200,
        wall_per_call=WallPerCall(200_000, 200_000, 210_000, slow.wall_ns, slow.wall_ns),
        wall_histogram=(Bucket(200_000, 210_000, 199), Bucket(60 * MS, 61 * MS, 1)),
        slowest_calls=(slow._replace(blocked_in=(ROW_LOCK,)),),
        blocked_in=(ROW_LOCK,),
    )


def node(path, parts, **fields):
    counts = {CLOCK.name: Count(parts.cpu, self=parts.cpu)}
    return Node(tuple(path), 1, sum(parts), counts, work_ns=parts.cpu, wall_split=parts, **fields)


def lock(wait_ms=50, name="table_lock", holders=()):
    waiters = (LockPath(("update", "pthread_mutex_lock"), wait_ms * MS),)
    return Lock(name, 0x4040, 100, wait_ms * MS, waiters, holders, regions={"handler": wait_ms * MS})


def test_causes_have_shares_of_the_wall_time_places_and_marks():
    one = waiting("handler", split(cpu=10, poll=60, io=30), estimated_parts=("io",), blocked_in=(ROW_LOCK,))
    text = table(timed(one), width=120)
    lines = rows(text)
    first = lines.index(["wall time 100 ms"]) + 1
    assert lines[first : first + 3] == [
        ["+ poll", "60.0 ms", "60.0%", "in epoll_wait, from ProcSleep in main"],
        ["= I/O", "~30.0 ms", "30.0%"],
        ["█ on CPU", "10.0 ms", "10.0%"],
    ]
    assert "█" * 3 + "=" * 7 + "+" * 16 in text and "\n~ approximate" in text


def test_places_that_read_alike_are_added_up_and_stay_text():
    deep = Blocked("io", "read", ("a", "load", "parse", "read"), 20 * MS)
    other = Blocked("io", "fsync", ("\x1b[2J", "fsync"), 30 * MS, Status.APPROXIMATE)
    places = other, deep, deep._replace(path=("b", *deep.path[1:]))
    text = table(timed(waiting("handler", split(cpu=30, io=70), blocked_in=places)))
    assert ["= I/O", "70.0 ms", "70.0%", "40.0 ms in read, from parse in load"] in rows(text)
    assert ["~30.0 ms in fsync, from \\x1b[2J"] in rows(text) and "\x1b" not in text


def test_a_region_that_is_on_the_cpu_has_nothing_extra():
    lines = rows(table(timed(waiting("handler", split(cpu=99, runnable=1)))))
    assert lines[lines.index(["wall time 100 ms"]) + 1] == ["thread", "calls", "task-clock"]


def test_a_workers_bar_has_its_closing_barrier():
    loop = waiting("loop", split(cpu=13), split(cpu=4), wait_ns=9 * MS)
    loop = loop._replace(threads=(loop.threads[0], loop.threads[1]._replace(wait_ns=9 * MS)))
    assert "█" * 8 + "▒" * 18 in table(timed(loop), width=120)


def test_the_threads_that_waited_longest_are_the_ones_shown():
    crowd = waiting("handler", *(split(cpu=1 - n / 100, lock=n + 1) for n in range(80)))
    assert next(row[0] for row in rows(table(timed(crowd))) if row[0].endswith("worker")) == "179 worker"


def test_a_slow_call_stands_beside_a_usual_one():
    lines = rows(table(timed(with_a_tail())))
    assert [row[-2:] for row in lines if row[0] == "100 worker"][-1] == ["60.2 ms", "poll 100%"]
    assert ["a usual call", "200 µs", "on CPU ~100%"] in lines
    assert ["the slowest: 60.0 ms in epoll_wait, from ProcSleep in main"] in lines


@pytest.mark.parametrize(
    ("holders", "words"),
    [
        ((), "not known"),
        ((LockPath(("compact", "usleep"), 49 * MS),), "compact (~49.0 ms)"),
        ((LockPath(("compact",), 20 * MS),), "compact (~20.0 ms); not known for ~30.0 ms"),
    ],
)
def test_a_lock_has_its_waiters_and_as_much_of_its_holders_as_is_known(holders, words):
    text = table(timed(waiting("handler", split(cpu=50, lock=50)), locks=(lock(holders=holders),)))
    assert f"Lock table_lock · 50.0 ms of waiting\n  waiters: update (50.0 ms)\n  holders: {words}\n" in text


def test_a_lock_that_hardly_mattered_waits_for_verbose():
    outcome = timed(waiting("handler", split(cpu=98, lock=2)), locks=(lock(2, None),))
    assert "Lock" not in table(outcome) and "Lock 0x4040" in table(outcome, verbose=True)


def test_efficiencies_are_a_line_and_no_columns():
    text = table(add_metrics(timed(parallel([4, 12])), EventRequest()), width=120)
    assert "\nparallel efficiency 67% = load balance 67% × communication 100%\n" in text  # noqa: RUF001
    assert "\nthe others waited for thread 101 worker: 12.0 ms of work, mean 8.00 ms\n" in text
    assert "load-balance" not in text and "-efficiency" not in text


def test_even_work_blames_nobody():
    assert "waited for" not in table(add_metrics(timed(parallel([12, 12.1])), EventRequest()))


def test_the_late_rank_is_named():
    def rank(number, work_ms):
        one = waiting("step", split(cpu=work_ms, condition=12 - work_ms), wait_ns=(12 - work_ms) * MS)
        return timed(one, rank=number)

    text = table(add_metrics(merge_ranks([rank(0, 4), rank(1, 12)]), EventRequest()))
    assert "\nthe others waited for rank 1: 12.0 ms of work" in text


def nested():
    parts = {"a": split(cpu=30, lock=70), "ab": split(cpu=20), "ac": split(cpu=1, lock=69)}
    regions = (waiting(path[-1], each) for path, each in parts.items())
    return timed(*regions, tree=tuple(node(path, each) for path, each in parts.items()))


def tree_rows(text):
    header, _, *lines = rows(text[text.index("\nregion ") + 1 :].partition("\n\n")[0])
    return header, lines


def test_where_waiting_matters_the_tree_goes_by_wall_time():
    header, lines = tree_rows(table(nested()))
    assert header[-2:] == ["main wait", "self share"]
    assert [(row[0], row[-2]) for row in lines] == [("a", "10.0%"), ("├ c", "70.0%"), ("└ b", "20.0%")]
    assert lines[1][-3] == "lock 99%"


def test_an_event_that_is_no_time_keeps_the_lead():
    outcome = nested()
    faults = {"a": 9, "b": 8, "c": 1}
    tree = tuple(each._replace(counts={FAULTS: Count(faults[each.path[-1]])}) for each in outcome.tree)
    regions = tuple(
        each._replace(total=each.total._replace(counts={FAULTS: Count(faults[each.name])}))
        for each in outcome.regions
    )
    outcome = outcome._replace(tree=tree, regions=regions, events=(CLOCK._replace(name=FAULTS, unit=None),))
    assert [row[0] for row in tree_rows(table(outcome))[1][:3]] == ["a", "├ b", "└ c"]


@pytest.mark.parametrize("width", [80, 120])
def test_each_path_to_a_function_has_all_its_figures(width):
    run, setup, pair = (
        f"LAMMPS_NS::{name}" for name in ("Verlet::run", "Verlet::setup", "PairLJCut::compute")
    )
    paths = {(run,): 90, (run, pair): 60, (setup,): 9, (setup, pair): 6}
    tree = tuple(
        node(path, split(cpu=ms), wait_ns=MS, active_ns=ms * MS * 3 // 4, metrics={"work-imbalance": 1.5})
        for path, ms in paths.items()
    )
    each = WallPerCall(MS, MS, 2 * MS, 2 * MS, 2 * MS)
    regions = (waiting(name, split(cpu=1), split(cpu=2), wall_per_call=each) for name in (run, setup, pair))
    text = table(timed(*regions, tree=tuple(n._replace(calls=4) for n in tree)), width=width)
    header, lines = tree_rows(text)
    wanted = ("wall time", "p99", "work", "waiting", "imbalance")
    assert [[row[header.index(name)] for name in wanted] for row in (lines[1], lines[3])] == [
        ["45.0 ms", "*2.00 ms", "60.0 ms", "1.00 ms", "1.50"],
        ["4.50 ms", "*2.00 ms", "6.00 ms", "1.00 ms", "1.50"],
    ]
    assert lines[1][0] == "└ PairLJCut::compute"
    assert "in LAMMPS_NS · * of all paths" in " ".join(text.split())


def test_a_ranking_keeps_p99():
    header, _, first, *_ = rows(table(timed(*(with_a_tail(f"f{n}") for n in range(6)))))[3:]
    assert first[header.index("p99")] == "210 µs" and first[header.index("main wait")] == "poll 60%"


def test_the_p99_of_an_event_outlasts_the_other_statistics():
    def counted(name):
        one = region([1, 2], name)
        return one._replace(total=one.total._replace(counts={FAULTS: Count(3, per_call=PerCall(1, 1, 7, 9))}))

    lines = rows(
        table(timed(*map(counted, "abcd"))._replace(events=(CLOCK._replace(name=FAULTS, unit=None),)))
    )
    assert lines.count(["per call: p99", "7"]) == 4 and ["per call: max", "9"] not in lines


@pytest.mark.parametrize("width", [80, 120])
@pytest.mark.parametrize("regions", [1, 5])
def test_every_kind_of_waiting_at_once_fits_one_screen(width, regions):
    everything = WallSplit(*[10 * MS] * len(WallSplit._fields))
    places = tuple(
        Blocked(cause, "call", (f"Server::Connection::step_number_{n}", "call"), 190 * MS)
        for cause in ("lock", "condition", "io", "poll", "sleep")
        for n in range(2)
    )
    tail = with_a_tail().total._asdict()
    of_total = {name: tail[name] for name in ("wall_per_call", "wall_histogram", "slowest_calls")}
    names = ["handler", *(f"f{n}" for n in range(1, regions))]
    crowds = (waiting(name, *[everything] * 40, blocked_in=places, calls=200, **of_total) for name in names)
    outcome = timed(*crowds, locks=tuple(lock(300, f"lock{n}") for n in range(8)), slowdown_percent=3.0)
    text = table(outcome, width=width)
    assert len(text.splitlines()) <= 45 and max(map(cell_len, text.splitlines())) <= width
    assert "Lock lock0" in text and "the slowest: " in text and "7 more" in text
    everything_shown = table(outcome, width=width, verbose=True)
    assert "Lock lock7" in everything_shown and "the rest" not in everything_shown


@pytest.mark.parametrize("columns", ["80", "120"])
@pytest.mark.parametrize("functions", [["serve"], ["serve", "look_up"]])
def test_a_real_wait_for_a_lock(build, functions, columns):
    options = [word for name in functions for word in ("-f", name)]
    program = build("slow_tenth.c", "-O2", "-g", "-pthread")
    text = run_hwmon(*options, program, env=os.environ | {"COLUMNS": columns}).stderr
    assert len(text.splitlines()) <= 45, text
    assert any(row[0] == "# lock" and "from look_up" in row[-1] for row in rows(text)), text
    assert "Lock index_lock" in text and "holders: rebuild" in text and "p99" in text, text
