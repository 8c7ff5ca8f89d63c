"""Findings follow the wall time."""

import pytest

from hwmon.analysis.findings.choice import choose_findings
from hwmon.result import NEVER_FIRED, Count, Lock, LockPath, Note, Status
from tests.analysis.waiting_samples import ROW_LOCK, blocked, node, slow_call, split, timed
from tests.report.samples import MS, parallel, result

AT_THE_LOCK = "main handler update pthread_mutex_lock"


def findings(*regions, ms=1000, **fields):
    return choose_findings(result(*regions, elapsed_ns=ms * MS, **fields)).first


def codes(*regions, **fields):
    return [finding.code for finding in findings(*regions, **fields)]


def lock(name, ms, holder="start_thread compact usleep", address=0x7F00):
    waiters = (LockPath(tuple(AT_THE_LOCK.split()), ms * MS),)
    holders = (LockPath(tuple(holder.split()), ms * MS),) if holder else ()
    return Lock(name, address, 100, ms * MS, waiters, holders, regions={"handler": ms * MS})


def contending(ms, name="handler", **parts):
    return timed(name, blocked("lock", "futex", AT_THE_LOCK, ms), lock=ms, **parts)


def test_a_lock_is_named_with_who_waited_and_who_held_it():
    handler = contending(800, cpu=40, sleep=400, poll=400, io=360)
    (finding,) = findings(handler, locks=(lock("table_lock", 800),))
    assert finding.message.startswith(
        "handler spends 40% of its wall time waiting for the lock table_lock: 800 ms, in "
        "pthread_mutex_lock, from update in handler. The lock was held by compact."
    )


def test_a_lock_without_a_name_or_a_holder_says_so():
    (finding,) = findings(contending(90, cpu=10), locks=(lock(None, 90, holder=""),))
    assert "the lock at 0x7f00" in finding.message and "holder was not seen" in finding.message


def test_one_lock_is_not_blamed_for_the_waits_of_others():
    (finding,) = findings(contending(90, cpu=10), locks=(lock("big", 60), lock("small", 30)))
    assert "above all big: 90.0 ms, 60.0 ms of it for that one" in finding.message
    (finding,) = findings(contending(90, cpu=10), locks=tuple(lock(None, 9, address=n) for n in range(10)))
    assert "for several locks" in finding.message and "compact" not in finding.message


@pytest.mark.parametrize(
    ("reason", "call", "path", "what", "step"),
    [
        ("io", "fdatasync", "commit fdatasync", "for the disk to sync", "in batches"),
        ("io", "read", "fetch read", "for input", "writes to it"),
        ("io", "recvfrom", "fetch recv", "for a socket", "round trips"),
        ("io", "page fault", "scan", "for pages from disk", "madvise"),
        ("io", "openat", "load open64", "for I/O", "larger requests"),
        ("poll", "poll", "ask poll", "in a poll", "the other end"),
        ("sleep", "clock_nanosleep", "read_block usleep", "in a sleep", "Shorten"),
        ("condition", "futex", "next_job pthread_cond_wait", "for other threads", "wakes it"),
        ("condition", "wait4", "convert system", "for a child process", "the child"),
        ("lock", "flock", "save flock", "for a file lock", "lslocks"),
        ("poll", "epoll_wait", ROW_LOCK, "for a lock of the program's own", "XactLockTableWait takes"),
        (
            "lock",
            "futex",
            "XLogFlush LWLockAcquire __new_sem_wait_slow64",
            "for a lock of the program's own",
            "LWLock",
        ),
    ],
)
def test_each_cause_has_its_place_and_its_own_next_step(reason, call, path, what, step):
    (finding,) = findings(timed("handler", blocked(reason, call, path, 90), cpu=10, **{reason: 90}))
    assert finding.message.startswith(f"handler spends 90% of its wall time waiting {what}")
    assert step in finding.message and ", from " in finding.message


def test_estimates_are_marked_and_a_place_claims_only_its_own_time():
    handler = timed(
        "handler", blocked("io", "fsync", "save fsync", 50, status=Status.APPROXIMATE), cpu=10, io=90
    )
    handler = handler._replace(total=handler.total._replace(estimated_parts=("io",)), throttled=True)
    (finding,) = findings(handler)
    assert "~90% of its measured wall time" in finding.message
    assert "~90.0 ms, ~50.0 ms of it in fsync" in finding.message


def test_an_unknown_wait_stays_unknown_but_points_to_what_was_seen():
    (finding,) = findings(timed("handler", blocked("io", "fsync", "save fsync", 9), cpu=30, io=9, other=61))
    assert "61% of its wall time waiting for an unknown reason" in finding.message
    assert "did see were mostly in fsync, from save" in finding.message


def test_a_wait_follows_only_failures_however_long_hwmon_was_attached():
    notes = (Note("trigger-overhead", "Text."), Note(NEVER_FIRED, "Text."))
    assert codes(contending(9, cpu=1), ms=600_000, notes=notes) == [
        *(NEVER_FIRED, "lock-contention", "trigger-overhead")
    ]


def test_a_lock_comes_before_the_wait_for_a_cpu_that_it_brings_about():
    assert codes(contending(20, cpu=20, runnable=60)) == ["lock-contention", "no-cpu-free"]
    assert codes(contending(2, cpu=20, runnable=60)) == ["no-cpu-free"]
    assert codes(contending(15, cpu=85)) == ["lock-contention"]


def test_a_busy_machine_does_not_hide_a_sleep():
    assert codes(timed("handler", cpu=20, io=15, runnable=65)) == ["no-cpu-free", "waiting"]


def test_no_alarm_for_a_trifle_or_for_what_hwmon_did():
    ours = timed("handler", cpu=10, runnable=90)._replace(mostly_overhead=True)
    for harmless in (timed("a", cpu=80, io=20), timed("a", cpu=0.1, io=1), timed("a", cpu=9, hwmon=90), ours):
        assert findings(harmless) == ()
    assert "lock-contention" not in codes(timed("solve", cpu=900), contending(9, cpu=1))


def test_a_sleep_is_the_programs_even_where_the_probes_are_dear():
    assert codes(contending(30, cpu=70)._replace(mostly_overhead=True)) == ["lock-contention"]
    assert codes(contending(20, cpu=10, hwmon=70)._replace(mostly_overhead=True)) == []


def test_the_waits_of_openmp_are_left_to_the_balance():
    loop = parallel([2, 2, 50], "loop")
    total = loop.total._replace(wall_ns=150 * MS, wall_split=split(cpu=54, condition=66, lock=30))
    loop = loop._replace(total=total)
    assert codes(loop) == ["work-imbalance"]
    assert codes(loop, timed("save", cpu=1, io=20)) == ["work-imbalance", "waiting"]
    assert codes(loop, timed("save", cpu=1, io=200)) == ["waiting", "work-imbalance"]


def test_the_callee_speaks_for_its_callers_unless_it_is_the_librarys():
    regions = contending(90, "main", cpu=50), contending(90, cpu=9), contending(90, "pthread_mutex_lock")
    assert [finding.region for finding in findings(*regions)] == ["handler"]


def test_one_slow_call_among_thousands_is_explained():
    row_lock = blocked("poll", "epoll_wait", ROW_LOCK, 314)
    slowest = [slow_call(row_lock, cpu=1, poll=314)]
    handler = timed("PortalRun", row_lock, calls=20_000, slowest=slowest, median=0.241, cpu=5000, poll=314)
    (finding,) = findings(handler)
    assert finding.message.startswith(
        "A call of PortalRun took 315 ms, against a median of 241 µs. It waited for a lock of the "
        "program's own: 314 ms, in epoll_wait, from ProcSleep in XactLockTableWait."
    )
    (finding,) = findings(timed("PortalRun", row_lock, slowest=slowest, median=0.241, cpu=25, poll=314))
    assert "93% of its wall time" in finding.message and "one call take 315 ms" in finding.message


@pytest.mark.parametrize("cause", ["cpu", "hwmon"])
def test_a_slow_call_that_did_not_wait_is_no_finding(cause):
    slowest = [slow_call(**{cause: 300})]
    assert findings(timed("handler", slowest=slowest, median=1, cpu=5000, hwmon=300)) == ()


def test_idling_is_only_a_hint_and_gives_way_to_anything_real():
    main = timed(
        "main", blocked("condition", "futex", "main pthread_join", 990), calls=1, cpu=5, condition=990
    )
    (hint,) = findings(main)
    assert hint.code == "idle" and "99% of its wall time in pthread_join, from main" in hint.message
    assert codes(main, timed("work", cpu=900)) == []
    assert codes(main, contending(9, cpu=1)) == ["lock-contention"]


def test_an_event_loop_idles_but_its_other_waits_count():
    polling = blocked("poll", "epoll_wait", "main turn epoll_wait", 950)
    tree = node("turn", cpu=10, io=30, poll=950), node("turn handler", cpu=8, io=30)
    turn, handler = timed("turn", polling, cpu=10, io=30, poll=950), timed("handler", cpu=8, io=30)
    assert [finding.region for finding in findings(turn, handler, tree=tree)] == ["handler"]
    (finding,) = findings(timed("aeProcessEvents", polling, cpu=10, io=30, poll=950))
    assert "3% of its wall time waiting for I/O" in finding.message


def test_the_share_of_the_hottest_is_of_wall_time():
    tree = node("outer", cpu=100, sleep=60), node("outer inner", cpu=80)
    (finding,) = findings(
        timed("outer", own=20, cpu=100, sleep=60), timed("inner", own=80, cpu=80), tree=tree
    )
    assert finding.message.startswith("inner itself computes for 50% of these regions' wall time.")


def test_nobody_is_sent_to_the_lines_of_a_function_that_mostly_waits():
    assert codes(timed("handler", own=45, cpu=45, io=55), timed("other", own=1, cpu=1)) == ["waiting"]


def test_nobody_is_sent_to_tune_a_function_whose_time_may_be_hwmons():
    def advice(most_ms):
        count = Count(100 * MS, Status.APPROXIMATE, self=100 * MS, self_status=Status.APPROXIMATE)
        brief = timed("brief", cpu=100)._replace(most_overhead_ns=most_ms * MS)
        brief = brief._replace(total=brief.total._replace(counts={"task-clock": count}))
        return codes(brief, timed("other", cpu=1))

    assert (advice(20), advice(70)) == (["hottest"], [])


def test_a_loop_that_is_one_of_a_few_calls_idles():
    polling = blocked("poll", "epoll_wait", "main run epoll_wait", 980)
    loop = timed("run", polling, calls=5, slowest=[slow_call(poll=980)], median=0.01, cpu=1, poll=980)
    assert codes(loop) == ["idle"]
