"""The state machine alone, driven as an engine would drive it. test_model.py gives it random runs."""

import pytest

from hwmon.counting.caveats import Caveat
from hwmon.counting.reading import Reading
from hwmon.counting.tally import Tallies
from hwmon.kernel.arch import arch
from hwmon.symbols.sites import CodeSite, Flow
from hwmon.triggers.breakpoints.regions import ThreadRegions
from hwmon.triggers.rules import Rule, RuleSet, Start

ENGINE_KINDS = pytest.mark.parametrize("at_returns", [True, False], ids=["sees-returns", "sees-callers"])
TOP = 1 << 30


def function(number, **limits):
    """It starts at 4096 * (number + 1), and returns 8 bytes on."""
    site = CodeSite(4096 * (number + 1), f"f{number}", "program", "function")
    return Rule(site.symbol, (Start(site.address, None, site),), **limits)


class Thread:
    """Runs calls, and reports only the points that an engine would have armed."""

    def __init__(self, rules, at_returns):
        self.regions = ThreadRegions(Tallies({}), None, first_task=True, gated=False)
        self.time = self.work = 0
        self.calls = []
        self._at_returns, self._armed = at_returns, set()
        self.regions.adopt(
            RuleSet(rules, lambda site: Flow((site.address + 8,), False, False)), {}, at_returns, self.read()
        )

    def read(self):
        self.time += 1
        return Reading(self.time, (self.work,))

    def reach(self, point, sp=TOP, returns_to=0):
        while self.regions.changed:
            changed = self.regions.changed.pop()
            (self._armed.add if changed in self.regions.wanted else self._armed.discard)(changed)
        assert self._armed == self.regions.wanted.keys()
        if self._at_returns or point in self._armed:
            self.regions.count_hit("test")
            self.regions.leave(point, sp, reading := self.read())
            self.regions.enter(point, sp, returns_to, reading)

    def call(self, number, place=0):
        sp, returns_to = TOP - 64 * (len(self.calls) + 1), (1 << 24) + 4 * place
        self.calls.append((number, sp, returns_to))
        self.reach(4096 * (number + 1), sp, returns_to)

    def finish(self):
        number, sp, returns_to = self.calls.pop()
        if self._at_returns:
            self.reach(4096 * (number + 1) + 8, sp)
        else:
            self.reach(returns_to, sp + arch.RETURN_POP)

    def throw(self, depth):
        """To the caller of the call at that depth."""
        self.regions.unwind(self.calls[depth][1] + 16, self.read())
        del self.calls[depth:]

    def outcome(self, name):
        tally = self.regions.tallies[name]
        return tally.calls, tally.sums().words[0] if tally.sums() else 0, set(tally.caveats)


@ENGINE_KINDS
def test_the_stack_holds_the_open_regions_outermost_first(at_returns):
    thread = Thread(map(function, range(3)), at_returns)
    for number in (2, 0, 2, 1):
        thread.call(number)
    assert [frame.rule.name for frame in thread.regions.stack] == ["f2", "f0", "f1"]
    thread.throw(1)
    assert [frame.rule.name for frame in thread.regions.stack] == ["f2"]


@ENGINE_KINDS
def test_a_call_that_was_left_unseen_is_marked_and_left_out(at_returns):
    thread = Thread([function(0)], at_returns)
    thread.call(0)
    thread.calls.clear()
    thread.work += 500
    thread.call(0)
    thread.work += 10
    thread.finish()
    assert thread.outcome("f0") == (2, 10, {Caveat.EXIT_UNSEEN})


def test_nothing_is_wanted_after_the_last_counted_call():
    thread = Thread([function(0, skip=1, limit=1)], at_returns=False)
    for work in (100, 10):
        thread.call(0)
        thread.work += work
        thread.finish()
    assert thread.outcome("f0") == (1, 10, set()) and not thread.regions.wanted


def test_a_span_may_overlap_a_call():
    span = Rule("span", (Start(16, frozenset({32}), None),), frozenset({32}))
    thread = Thread([function(0), span], at_returns=False)
    for step in (lambda: thread.call(0), lambda: thread.reach(16), thread.finish, lambda: thread.reach(32)):
        step()
        thread.work += 1
    assert thread.outcome("f0") == thread.outcome("span") == (1, 2, set())


def test_a_hit_changes_the_same_points_however_many_regions_there_are():
    thread = Thread(map(function, range(500)), at_returns=False)
    thread.call(7)
    assert thread.regions.changed == {1 << 24}
