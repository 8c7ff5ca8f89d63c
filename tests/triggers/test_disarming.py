"""Past the slowdown limit, breakpoints are taken out and every count that misses calls says so."""

from types import SimpleNamespace

import pytest

from hwmon.listener import Listener, NoteLog
from hwmon.plan import FREE_NS, Plan, Triggers
from hwmon.triggers.breakpoints import slowdown_limit
from hwmon.triggers.found_region import FoundRegion
from tests.support import file_code, total

LIMITED = "-e", "page-faults", "--slowdown-limit", "10"
MANY = 1_000_000
SECOND = 10**9
each_engine = pytest.mark.parametrize("engine", ["ring", "ptrace", "software"])


@pytest.fixture
def program(build):
    return build("triggers/too_hot.c", "-O2")


def assert_disarmed(run, region, most_calls):
    calls, _, status = total(region)
    assert (run.status, region["throttled"], status) == (0, True, "partial")
    assert 0 < calls < most_calls
    assert "--slowdown-limit none" in run.note("throttled")


@each_engine
def test_brief_function_goes_and_the_open_call_around_it_stays_exact(measure, program, engine):
    run = measure("-f", "coarse", "-f", "brief", *LIMITED, "--engine", engine, program, "nested")
    coarse, brief = run.report["regions"]
    assert_disarmed(run, brief, MANY // 4)
    assert (coarse["throttled"], total(coarse), run.stdout) == (False, (4, 40, "counted"), "right\n")


@each_engine
def test_first_calls_are_free(measure, program, engine):
    run = measure("-f", "coarse", *LIMITED[:-1], "0", "--engine", engine, program, "few")
    assert (run.region["throttled"], total(run.region)) == (False, (4, 40, "counted"))


@each_engine
def test_threads_and_children_that_come_later_are_marked(measure, program, engine):
    run = measure("-f", "brief", *LIMITED, "--engine", engine, program, "family")
    assert_disarmed(run, run.region, MANY)
    assert [thread["calls"] for thread in run.region["threads"][-2:]] == [None, None]
    for thread in run.region["threads"]:
        assert thread["calls"] != 0 and thread["counts"]["page-faults"]["status"] != "counted"


@each_engine
def test_waiting_for_a_cpu_earns_no_allowance(measure, program, engine):
    """Each thread has a sixteenth of a CPU, so its hits take less than a tenth of its wall time."""
    run = measure("-f", "brief", *LIMITED, "--engine", engine, program, "crowd")
    assert_disarmed(run, run.region, MANY)


def test_recursive_hits_cost_too(measure, program):
    """The other engines stop watching a deep recursion by themselves."""
    run = measure("-f", "recursive", *LIMITED, "--engine", "ring", program, "recursive")
    assert_disarmed(run, run.region, 2)


@each_engine
def test_skipped_calls_cost_too_and_do_not_look_like_none(measure, program, engine):
    run = measure("-f", "brief", "--skip-calls", MANY - 1, *LIMITED, "--engine", engine, program, "nested")
    assert (run.region["throttled"], run.region["total"]["calls"]) == (True, None)
    assert "never fired" not in run.note("never-fired")


@pytest.mark.parametrize(("mode", "calls"), [("short-threads", 300_000), ("short-children", 60_000)])
def test_short_lives_do_not_each_get_the_free_time(measure, program, mode, calls):
    run = measure("-f", "brief", *LIMITED, "--engine", "ptrace", program, mode)
    assert_disarmed(run, run.region, calls // 2)


@pytest.mark.parametrize("engine", ["ptrace", "software"])
def test_attached_process_is_left_as_it_was_with_no_trap_or_hook(start, attach, program, engine):
    target = start(program, "masks", "wait")
    before = file_code(target.pid)
    hwmon = attach(target, "-f", "brief", *LIMITED, "--engine", engine)
    target.tell()
    target.expect("right")
    assert file_code(target.pid) == before
    run = hwmon.end()
    assert_disarmed(run, run.region, MANY // 8)
    assert "not-watched" not in run.codes


def test_attach_does_not_wait_for_calls_that_will_not_be_counted(start, attach, program):
    target = start(program, "nested", "wait")
    hwmon = attach(target, "-f", "brief", "--max-calls", MANY, *LIMITED, "--engine", "ptrace")
    target.tell()
    run = hwmon.finish()
    assert_disarmed(run, run.region, MANY)


class Model:
    """One thread under a limit of 10%, with a clock that the test moves. A region is its own point."""

    def __init__(self, monkeypatch, found, triggers):
        self.now, self._timers, self._found = 0, [], found
        monkeypatch.setattr(slowdown_limit, "time", SimpleNamespace(monotonic_ns=lambda: self.now))
        poller = SimpleNamespace(after=lambda _, callback: self._timers.append(callback))
        run = SimpleNamespace(plan=Plan(triggers=triggers), poller=poller, log=NoteLog(Listener()))
        self.limit = slowdown_limit.SlowdownLimit(run, found)
        self.recent_hits = slowdown_limit.RecentHits(None)
        self.limit.add(self)

    def spend(self, own_ns, **costs):
        for region, cost in costs.items():
            self.recent_hits.records[region] += cost // slowdown_limit._RECORD_NS
        self.now += own_ns + sum(costs.values())
        self._timers.pop()()
        return self.limit.disarmed

    def regions_at(self, point):
        return [point] if point in self._found else []

    def armed_regions(self):
        return self._found.keys() - self.limit.disarmed

    def update_recent_hits(self):
        pass

    drop_disarmed = update_recent_hits


@pytest.fixture
def model(monkeypatch):
    found = {name: FoundRegion(0, is_named=name == "named") for name in ("hot", "coarse", "named")}
    return Model(monkeypatch, found, Triggers())


def test_cost_within_the_limit_goes_on_for_ever(model):
    for _ in range(1000):
        assert not model.spend(SECOND // 10, hot=SECOND // 110)


def test_cost_just_over_the_limit_is_ended(model):
    for _ in range(100):
        model.spend(SECOND // 10, hot=SECOND // 100, coarse=SECOND // 500)
    assert model.limit.disarmed == {"hot"}


def test_an_idle_hour_saves_up_little(model):
    assert not model.spend(3600 * SECOND, hot=FREE_NS)
    assert model.spend(0, hot=SECOND // 4) == {"hot"}


def test_hooks_end_every_region_but_only_by_their_own_cost(monkeypatch):
    model = Model(
        monkeypatch, {name: FoundRegion(0) for name in ("hot", "coarse")}, Triggers(slowdown_limit=10)
    )
    assert model.spend(0, hot=2 * FREE_NS, hook=FREE_NS // 2) == {"hot"}
    assert model.spend(0, hook=FREE_NS) == {"hot", "coarse"}


def test_region_without_a_limit_stays_and_costs_the_others_nothing(model):
    assert not model.spend(0, named=SECOND, coarse=FREE_NS // 10)
