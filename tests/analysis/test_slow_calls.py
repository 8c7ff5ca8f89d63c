"""The places of waits in words, and what sets a slow call apart from a usual one."""

import pytest

from hwmon.analysis.waits.slow_calls import explain, usual_call
from hwmon.analysis.waits.wording import CAUSES, callers, place
from hwmon.result import Blocked, Count, InnerRegion, Node, PerCall, WallSplit
from tests.analysis.waiting_samples import ROW_LOCK, blocked, node, slow_call, split, timed
from tests.report.samples import MS, region, result

CXX = "clone3 start_thread std::__invoke<lambda> Db::put std::mutex::lock __gthread_mutex_lock"
RUST = "app::main app::update std::sync::Mutex<T>::lock std::sys::sync::mutex::futex::Mutex::lock_contended"


def test_every_cause_has_a_label():
    assert tuple(CAUSES) == WallSplit._fields


@pytest.mark.parametrize(
    ("call", "path", "text"),
    [
        ("epoll_wait", ROW_LOCK, "epoll_wait, from ProcSleep in XactLockTableWait"),
        ("fdatasync", "XLogFlush pg_fdatasync fdatasync", "fdatasync, from XLogFlush"),
        ("futex", f"{CXX} pthread_mutex_lock", "pthread_mutex_lock, from Db::put"),
        ("futex", f"{RUST} syscall", "futex, from app::update in app::main"),
        ("read", "_start __libc_start_main main __libc_read", "read, from main"),
        ("page fault", "main scan", "a page fault, from scan in main"),
        ("poll", "WaitLatch poll", "poll, from WaitLatch"),
        ("futex", "main __pthread_clockjoin_ex", "pthread_join, from main"),
        ("read", "", "read"),
    ],
)
def test_a_place_names_the_callers_that_tell_something(call, path, text):
    assert place(blocked("io", call, path, 1)) == text


def test_stripped_code_goes_by_its_file_and_a_long_name_is_cut():
    path = ("[cut short]", "start_thread", "[unknown in memcached]", "pthread_mutex_lock")
    assert place(Blocked("lock", "futex", path, 1)) == "pthread_mutex_lock, from [unknown in memcached]"
    assert (
        place(Blocked("condition", "futex", ("solve", "[OpenMP barrier]"), 1))
        == "an OpenMP barrier, from solve"
    )
    assert callers(["[cut short]", "[unknown]"]) == ""
    assert callers(["main", f"Table<{'Key, ' * 40}int>::put"]) == "Table<...>::put"


def explained(handler, **fields):
    explanation = explain(
        handler, handler.total.slowest_calls[0], usual_call(result(handler, **fields), handler)
    )
    return explanation and explanation.text


def test_a_usual_call_has_nothing_of_a_tail_that_is_longer_than_the_slowest_calls():
    """Of 1,000 calls that compute for 1 ms, 50 also wait for 100."""
    handler = timed("f", calls=1000, slowest=[slow_call(cpu=1, lock=100)] * 10, median=1, cpu=1000, lock=5000)
    usual = usual_call(result(handler), handler)
    assert sum(usual.wall_split) == usual.wall_ns == MS and usual.wall_split.cpu == pytest.approx(MS, 0.001)


def test_a_usual_call_has_the_median_cpu_time():
    handler = timed("f", calls=1000, slowest=[slow_call(cpu=50)] * 10, median=1, cpu=1400, io=900)
    clock = Count(1400 * MS, per_call=PerCall(0, 0.9 * MS, MS, 50 * MS))
    handler = handler._replace(total=handler.total._replace(counts={"task-clock": clock}))
    assert usual_call(result(handler), handler).wall_split == split(cpu=0.9, io=0.1)


def test_among_a_few_calls_the_usual_one_is_the_median_itself():
    slowest = slow_call(cpu=1, io=90), slow_call(cpu=1, sleep=2, inside=[("g", 2, 1)]), slow_call(cpu=1)
    handler = timed("f", calls=3, slowest=slowest, median=3, cpu=3, io=90, sleep=2)
    assert usual_call(result(handler), handler) == (3 * MS, split(cpu=1, sleep=2), (InnerRegion("g", 2, MS),))


def test_the_wait_that_grew_is_named_and_not_the_longest():
    places = blocked("sleep", "nanosleep", "pace nanosleep", 50), blocked("io", "fsync", "save fsync", 40)
    slowest = [slow_call(*places, sleep=50, io=40)]
    assert (
        explained(timed("f", slowest=slowest, median=50, sleep=5000, io=40)) == "40.0 ms in fsync, from save"
    )
    text = explained(timed("f", slowest=slowest, median=60, sleep=5000, io=1030))
    assert text == "40.0 ms in fsync, from save (usual I/O: ~10.0 ms)"


@pytest.mark.parametrize(
    ("calls", "ms", "text"),
    [
        (40, 20, "40 calls of parse, usually 2: 19.0 ms more on the CPU"),
        (2, 20, "parse took 20.0 ms, usually ~1.00 ms: 19.0 ms more on the CPU"),
        (2, 1, "19.0 ms more on the CPU, in its own code"),
    ],
)
def test_an_inner_region_ran_more_often_or_for_longer_or_is_not_to_blame(calls, ms, text):
    slowest = [slow_call(cpu=21, inside=[("load", 1, ms + 0.5), ("parse", calls, ms)])]
    tree = node("f load", 100, cpu=149 + ms), node("f load parse", 198 + calls, cpu=99 + ms)
    assert explained(timed("f", slowest=slowest, median=2, cpu=219), tree=tree) == text


def test_there_is_nothing_to_say_of_a_usual_call_or_without_a_split():
    assert explained(timed("f", slowest=[slow_call(cpu=1.1)], median=1, cpu=100)) is None
    assert usual_call(result(plain := region([1])), plain) is None


def test_a_usual_call_has_none_of_the_workers_calls():
    inside = (InnerRegion("g", 1, 2 * MS),)
    handler = timed(
        "f", calls=100, slowest=[slow_call(cpu=2)._replace(inside=inside)] * 10, median=1, cpu=400
    )
    handler = handler._replace(total=handler.total._replace(calls=400, invocations=100))
    tree = (Node(("f",), 400, 400 * MS, {}), Node(("f", "g"), 400, 400 * MS, {}))
    assert usual_call(result(handler, tree=tree), handler).inside == (InnerRegion("g", 1, MS),)
