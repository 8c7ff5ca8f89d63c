"""Where regions start and stop in one address space."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from hwmon.kernel.ptrace import Point, Watchpoint
from hwmon.symbols.sites import CodeSite, Flow


class Start(NamedTuple):
    """`exits` is None for a call, which lasts until it returns. `site` is None for data."""

    point: Point
    exits: frozenset[Point] | None
    site: CodeSite | None

    @property
    def is_openmp_body(self) -> bool:
        return self.site is not None and self.site.kind == "openmp"


class Rule(NamedTuple):
    """One region. `stops` is set for a span, which is not tied to a stack frame.

    Each thread leaves out its first `skip` calls and counts `limit` after them.
    """

    name: str
    starts: tuple[Start, ...]
    stops: frozenset[Point] | None = None
    open_at_birth: bool = False
    first_task_only: bool = False
    skip: int = 0
    limit: int | None = None
    has_slowdown_limit: bool = False

    @property
    def code_points(self) -> list[int]:
        exits = (point for start in self.starts for point in start.exits or ())
        points = (*(start.point for start in self.starts), *exits, *(self.stops or ()))
        return [point for point in points if isinstance(point, int)]

    @property
    def shares_calls(self) -> bool:
        """OpenMP workers cannot number calls themselves: one call may hold any number of bodies."""
        numbered = self.skip > 0 or self.limit is not None
        return numbered and any(start.is_openmp_body for start in self.starts)


class RuleSet:
    """Rules, indexed for the state machine and measured for the engines."""

    def __init__(self, rules: Iterable[Rule], flow: Callable[[CodeSite], Flow]) -> None:
        self.rules = tuple(rules)
        self.flow = flow
        self.by_point: dict[Point, list[tuple[Rule, Start]]] = {}
        for rule in self.rules:
            for start in rule.starts:
                self.by_point.setdefault(start.point, []).append((rule, start))
        for starts in self.by_point.values():  # The outer of two inlined copies begins first.
            starts.sort(key=lambda pair: pair[1].site.depth if pair[1].site else 0)
        self.entries = {rule.name: frozenset(start.point for start in rule.starts) for rule in self.rules}
        self.call_entries = {
            rule.name: frozenset(start.point for start in rule.starts if start.exits is None)
            for rule in self.rules
        }
        self.sharing_calls = frozenset(rule.name for rule in self.rules if rule.shares_calls)

    @cached_property
    def returns(self) -> dict[str, frozenset[Point]]:
        """Each region's return instructions."""
        return {
            rule.name: frozenset(
                a for start in rule.starts if start.site for a in self.flow(start.site).returns
            )
            for rule in self.rules
        }

    @cached_property
    def most_needed(self) -> tuple[int, list[Watchpoint]]:
        """The most breakpoints, and the dearest watchpoints, that a thread can need at once."""
        breakpoints = 0
        watches = []
        for rule in self.rules:
            states = [
                self.entries[rule.name],
                rule.stops or (),
                *(start.exits or () for start in rule.starts),
            ]
            in_call = len(calls) + 1 if (calls := self.call_entries[rule.name]) else 0
            breakpoints += max(in_call, *(sum(isinstance(p, int) for p in state) for state in states))
            watched = [[point for point in state if isinstance(point, Watchpoint)] for state in states]
            watches.extend(sorted(watched, key=len)[-1])
        return breakpoints, watches
