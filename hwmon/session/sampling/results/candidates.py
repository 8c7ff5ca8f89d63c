"""Which functions are worth counting exactly.

A stack scores by the innermost chosen function in it: 1 for its own innermost frame, less for each step
outwards, and 0 for none. Of the program's functions whose calls last long enough to be timed, the one that
adds most to the weighted sum of those scores is chosen, again and again. So the chosen ones cover the time,
and are as far inside as their number allows.
"""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hwmon.result import Candidate
from hwmon.session.sampling.libraries import is_c_library, is_openmp_runtime
from hwmon.session.sampling.results.call_counts import estimate_calls
from hwmon.session.sampling.results.names import PlaceNames
from hwmon.session.sampling.taking.stacks import CUT
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.pattern import pattern_of
from hwmon.symbols.names.short_names import selector_of
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.unwinding.places import CodePlace, Stack

_LEAST_SHARE = 0.01
_LEAST_GAIN = 0.01
_INWARDNESS = 1.3
_ALWAYS = 0.99
_LEAST_CALL_NS = 2000
"""A probe takes about a twentieth of this."""
_STARTING = re.compile(r"__libc_(start|early)|start_thread|thread_start|_*clone")
_LIBRARY = re.compile(r"\.so($|\.)")
_NO_FILE_OR_LOADER = re.compile(r"\[|ld-(linux|musl)")
_MPI_LIBRARY = re.compile(r"lib(mpi|mpich|open-[a-z]+|pmix|uc[pst])[-._]|mca_")

Weights = Mapping[Stack, float]


class _Function(NamedTuple):
    name: str
    object: str


_Choices = tuple[_Function, ...]
"""The functions that a stack may go to, innermost first."""


class Candidates:
    """`threads` has the weight of each one's stacks, and `running` of those that were sampled on a CPU.

    Unless the weights are times, no function is too brief. When `attached`, a function that is always on a
    thread's stack, as its main loop is, may never be entered again.
    """

    def __init__(
        self, names: PlaceNames, threads: Sequence[Weights], running: Weights | None, attached: bool
    ) -> None:
        self._names = names
        self._threads = threads
        self._attached = attached
        self._total = sum(sum(weights.values()) for weights in threads)
        self._functions = {place: self._function(place) for place in names.of}
        files = {place.object for place in names.of}
        of_mpi = {path for path in files if _MPI_LIBRARY.match(os.path.basename(path))}
        self._in_mpi = {place for place in names.of if place.object in of_mpi}
        self._inclusive = self._inside(item for weights in threads for item in weights.items())
        self._large = {
            function for function, ns in self._inclusive.items() if ns >= _LEAST_SHARE * self._total
        }
        self._running = running or {}
        self._sources = {self._functions[place]: named.source for place, named in names.of.items()}

    def choose(self, most: int, exclusions: Sequence[Location]) -> tuple[Candidate, ...]:
        """Up to `most` functions, the largest first.

        Excluded ones keep their time, and come on top of those.
        """
        excluded = {each: _excluding(exclusions, each, self._sources[each]) for each in self._large}
        stacks = [item for thread in self._threads for item in self._choices_in(thread).items()]
        is_brief: dict[_Function, bool] = {}
        while True:  # Reading a function's code takes time, so only those that would be chosen are judged.
            brief = {function for function, verdict in is_brief.items() if verdict}
            # Where no function's calls are long enough, a brief one will do.
            usable = [(tuple(f for f in choices if f not in brief) or choices, ns) for choices, ns in stacks]
            chosen = self._narrow(usable, most, excluded)
            is_brief |= {each: self._has_brief_calls(each) for each in chosen.keys() - is_brief.keys()}
            if not any(is_brief[each] and each not in brief for each in chosen):
                break
        others = list(filter(None, self._sources.values()))
        return tuple(
            Candidate(selector_of(source, others), weight / self._total, excluded[function])
            for function, weight in sorted(chosen.items(), key=lambda item: -item[1])
            if (source := self._sources[function])
        )

    def _narrow(
        self,
        stacks: Sequence[tuple[_Choices, float]],
        most: int,
        excluded: Mapping[_Function, tuple[str, ...]],
    ) -> dict[_Function, float]:
        """Each chosen function, with the weight of the stacks in which it is the innermost of those."""
        chosen = {choices[0] for choices, _ in stacks if excluded[choices[0]]}
        for _ in range(most):
            gains: defaultdict[_Function, float] = defaultdict(float)
            for choices, weight in stacks:
                inner = list(itertools.takewhile(lambda each: each not in chosen, choices))
                score_now = _score(len(inner), len(choices))
                for depth, function in enumerate(inner):
                    gains[function] += weight * (_score(depth, len(choices)) - score_now)
            best = max((each for each in gains if not excluded[each]), key=gains.__getitem__, default=None)
            if not best or gains[best] < _LEAST_GAIN * self._total:
                break
            chosen.add(best)
        weights: defaultdict[_Function, float] = defaultdict(float)
        for choices, weight in stacks:
            if innermost := next((each for each in choices if each in chosen), None):
                weights[innermost] += weight
        return {each: weight for each, weight in weights.items() if weight >= _LEAST_SHARE * self._total}

    def _choices_in(self, weights: Weights) -> dict[_Choices, float]:
        outer: set[_Function] = set()
        if self._attached:
            least = _ALWAYS * sum(weight for stack, weight in weights.items() if stack[-1] is not CUT)
            outer = {function for function, ns in self._inside(weights.items()).items() if ns >= least}
        choices = self._choices(weights, outer)
        if outer and sum(choices.values()) < (1 - _ALWAYS) * sum(weights.values()):
            return self._choices(weights, set())
        return choices

    def _function(self, place: CodePlace) -> _Function | None:
        """Code without an unwind entry, as V8's built-in functions are, is not called as a function is."""
        named = self._names.of[place]
        is_starting = named.function == "_start" or (
            is_c_library(place.object) and _STARTING.match(named.function)
        )
        if is_starting or not (named.source and place.function):
            return None
        if is_openmp_runtime(place.object) or _NO_FILE_OR_LOADER.match(os.path.basename(place.object)):
            return None
        return _Function(named.function, place.object)

    def _inside(self, stacks: Iterable[tuple[Stack, float]]) -> dict[_Function, float]:
        inside: defaultdict[_Function, float] = defaultdict(float)
        for stack, weight in stacks:
            for function in filter(None, set(map(self._functions.__getitem__, stack))):
                inside[function] += weight
        return inside

    def _choices(self, weights: Weights, outer: set[_Function]) -> dict[_Choices, float]:
        """A stack with none of the program's functions goes to its call of the C library."""
        choices: defaultdict[_Choices, float] = defaultdict(float)
        for stack, weight in weights.items():
            found = dict.fromkeys(map(self._functions.__getitem__, self._outside_mpi(stack)))
            functions = [each for each in found if each and each in self._large]
            own = [function for function in functions if not is_c_library(function.object)]
            if usable := [function for function in own or functions[-1:] if function not in outer]:
                choices[tuple(usable)] += weight
        return choices

    def _outside_mpi(self, stack: Stack) -> Stack:
        if self._in_mpi.isdisjoint(stack):
            return stack
        return stack[max(at for at, place in enumerate(stack) if place in self._in_mpi) + 1 :]

    def _has_brief_calls(self, function: _Function) -> bool:
        places = {place for place, its_function in self._functions.items() if its_function == function}
        return estimate_calls(places, self._running) * _LEAST_CALL_NS > self._inclusive[function]


def _score(depth: int, length: int) -> float:
    """A stack's score if the function at `depth` is chosen: 1 at depth 0, and 0 past the outermost."""
    return float((1 - depth / length) ** _INWARDNESS)


def _excluding(
    exclusions: Sequence[Location], function: _Function, name: SourceName | None
) -> tuple[str, ...]:
    """The exclusions that match, as typed."""
    is_program = not _LIBRARY.search(os.path.basename(function.object))

    def matches(each: Location) -> bool:
        is_in_its_file = (
            each.object is None
            or each.names_file(function.object)
            or (is_program and each.object == "program")
        )
        return is_in_its_file and (
            each.name == function.name or bool(name and pattern_of(each).matches(name))
        )

    return tuple(each.text for each in exclusions if matches(each))
