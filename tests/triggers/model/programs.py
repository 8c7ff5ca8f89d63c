"""Random programs: functions, inlined copies and spans at made-up addresses, and their regions."""

import itertools
from typing import NamedTuple

from hwmon.symbols.sites import CodeSite, Flow
from hwmon.triggers.rules import Rule, RuleSet, Start

# "pair" has two functions, as a name with clones has. "mixed" is a function that is also inlined.
_FUNCTION_REGIONS = "a", "b", "c", "pair", "pair", "mixed", None
_COPY_REGIONS = "mixed", "inlined", "also inlined"
_LIMITS = *[(0, None)] * 5, (2, None), (0, 2), (1, 3)


class Copy(NamedTuple):
    region: str
    entry: int
    exit: int


class Span(NamedTuple):
    region: str
    start: int
    stop: int


class Function(NamedTuple):
    """`region` is None if the user has not named it. `first_copy` begins at its first instruction."""

    region: str | None
    entry: int
    return_instruction: int
    return_addresses: tuple[int, ...]
    makes_tail_calls: bool = False
    loops_to_entry: bool = False
    copies: tuple[Copy, ...] = ()
    first_copy: Copy | None = None


class Program:
    """A plain one has only functions that end in a return instruction."""

    def __init__(self, random, is_plain):
        self._random = random
        self._addresses = itertools.count(0x10000, 4)
        self.main = self._function(None, is_plain=True)
        self.functions = [self._function(region, is_plain) for region in _FUNCTION_REGIONS]
        self.spans = [] if is_plain else [Span(name, *self._points(2)) for name in ("span", "other span")]
        self.rules = {rule.name: rule for rule in self._rules()}

    def rule_set(self):
        flows = {
            function.entry: Flow(
                (function.return_instruction,), function.makes_tail_calls, function.loops_to_entry
            )
            for function in self.functions
        }
        return RuleSet(self.rules.values(), lambda site: flows.get(site.address, Flow((), False, False)))

    def _points(self, count):
        return tuple(itertools.islice(self._addresses, count))

    def _function(self, region, is_plain):
        random = self._random
        function = Function(region, *self._points(2), self._points(3))
        if is_plain:
            return function
        first = Copy(random.choice(_COPY_REGIONS), *self._points(2))
        second = Copy(random.choice(_COPY_REGIONS), *self._points(2))
        if random.random() < 0.3:
            second = second._replace(entry=first.exit)
        return function._replace(
            makes_tail_calls=random.random() < 0.5,
            loops_to_entry=random.random() < 0.2,
            copies=(first, second),
            first_copy=Copy("inlined", function.entry, *self._points(1)) if random.random() < 0.2 else None,
        )

    def _rules(self):
        starts = {}

        def add(region, kind, point, exits=None):
            site = CodeSite(point, region, "program", kind)
            starts.setdefault(region, []).append(Start(point, exits and frozenset(exits), site))

        for function in self.functions:
            if function.region:
                add(function.region, "function", function.entry)
            for copy in filter(None, (*function.copies, function.first_copy)):
                add(copy.region, "inline", copy.entry, [copy.exit])
        for span in self.spans:
            add(span.region, "line", span.start, [span.stop])
        stops = {span.region: frozenset([span.stop]) for span in self.spans}
        for region in self._random.sample(list(starts), len(starts)):  # Their order must not matter.
            skip, limit = self._random.choice(_LIMITS)
            yield Rule(region, tuple(starts[region]), stops.get(region), skip=skip, limit=limit)
