"""Which functions are worth counting exactly.

Each stack goes to the innermost of the program's functions whose calls last long enough to be timed. Then
the function with the least time hands its stacks on to their next callers, until few enough are left. So
those that remain cover the time, each with a large part of its own.

Samples do not show single calls, but code outside a function's loops runs once in each. The more of its time
falls there, the briefer its calls are: one with a tenth of its time in 10 ns of such code takes 100 ns.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from hwmon.result import Candidate
from hwmon.session.sampling.results.names import PlaceNames
from hwmon.session.sampling.taking.stacks import CUT
from hwmon.session.sampling.taking.teams import is_c_library
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.graph import Graph
from hwmon.symbols.code.instructions import read_body
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.pattern import pattern_of
from hwmon.symbols.names.short_names import selector_of
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.unwinding.places import CodePlace, Stack

_LEAST_SHARE = 0.01
_ALWAYS = 0.99
_LEAST_CALL_NS = 2000
"""A probe takes about a twentieth of this."""
_NS_PER_INSTRUCTION, _LEAST_ONCE_NS, _MOST_ONCE_NS = 0.3, 5, 100
_LARGEST_READ = 4096
"""A function with more bytes is taken to last long enough."""
_STARTING = (
    "__libc_start",
    "__libc_early_init",
    "start_thread",
    "clone",
    "__clone",
    "thread_start",
    "_start",
)
_LIBRARY = re.compile(r"\.so($|\.)")
_NOT_THE_PROGRAMS = re.compile(r"\[|ld-(linux|musl)|lib(gomp|omp|iomp5)[-.]")
"""Code in no file, the loader, and the OpenMP runtimes."""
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
        self._names, self._threads, self._attached = names, threads, attached
        self._total = sum(sum(weights.values()) for weights in threads)
        self._functions = {place: self._function(place) for place in names.of}
        files = {place.object for place in names.of}
        of_mpi = {path for path in files if _MPI_LIBRARY.match(os.path.basename(path))}
        self._in_mpi = {place for place in names.of if place.object in of_mpi}
        self._inclusive = self._inside(item for weights in threads for item in weights.items())
        self._large = {
            function for function, ns in self._inclusive.items() if ns >= _LEAST_SHARE * self._total
        }
        self._own: defaultdict[_Function | None, Counter[CodePlace]] = defaultdict(Counter)
        for stack, weight in (running or {}).items():
            self._own[self._functions[stack[0]]][stack[0]] += round(weight)
        self._is_brief: dict[_Function, bool] = {}

    def choose(self, most: int, exclusions: Sequence[Location]) -> tuple[Candidate, ...]:
        """The largest first. Those that are excluded keep their time, and take no place of the `most`."""
        sources = {self._functions[place]: named.source for place, named in self._names.of.items()}
        excluded: dict[_Function, tuple[str, ...]] = {}
        held: defaultdict[_Function, list[tuple[_Choices, float]]] = defaultdict(list)
        weights: defaultdict[_Function, float] = defaultdict(float)
        dropped: set[_Function] = set()

        def hand_on(stacks: Iterable[tuple[_Choices, float]]) -> None:
            for choices, weight in stacks:
                if function := next((each for each in choices if each not in dropped), None):
                    if function not in excluded:
                        excluded[function] = _excluding(exclusions, function, sources[function])
                    held[function].append((choices, weight))
                    weights[function] += weight

        for thread in self._threads:
            hand_on(self._choices_in(thread).items())
        while wanted := [function for function in weights if not excluded[function]]:
            smallest = min(wanted, key=weights.__getitem__)
            if len(wanted) <= most and weights[smallest] >= _LEAST_SHARE * self._total:
                break
            dropped.add(smallest)
            del weights[smallest]
            hand_on(held.pop(smallest))
        others = list(filter(None, sources.values()))
        return tuple(
            Candidate(selector_of(source, others), weight / self._total, excluded[function])
            for function, weight in sorted(weights.items(), key=lambda item: -item[1])
            if (source := sources[function])
        )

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
        if not (named.source and place.function) or named.function.startswith(_STARTING):
            return None
        is_foreign = _NOT_THE_PROGRAMS.match(os.path.basename(place.object))
        return None if is_foreign else _Function(named.function, place.object)

    def _inside(self, stacks: Iterable[tuple[Stack, float]]) -> dict[_Function, float]:
        inside: defaultdict[_Function, float] = defaultdict(float)
        for stack, weight in stacks:
            for function in filter(None, set(map(self._functions.__getitem__, stack))):
                inside[function] += weight
        return inside

    def _choices(self, weights: Weights, outer: set[_Function]) -> dict[_Choices, float]:
        """Where no function's calls are long enough, a brief one will do, or else a call of the C library."""
        choices: defaultdict[_Choices, float] = defaultdict(float)
        for stack, weight in weights.items():
            found = dict.fromkeys(map(self._functions.__getitem__, self._outside_mpi(stack)))
            functions = [each for each in found if each in self._large and each and each not in outer]
            own = [function for function in functions if not is_c_library(function.object)]
            long_enough = [function for function in own if not self._has_brief_calls(function)]
            if usable := long_enough or own or functions[-1:]:
                choices[tuple(usable)] += weight
        return choices

    def _outside_mpi(self, stack: Stack) -> Stack:
        if self._in_mpi.isdisjoint(stack):
            return stack
        return stack[max(at for at, place in enumerate(stack) if place in self._in_mpi) + 1 :]

    def _has_brief_calls(self, function: _Function) -> bool:
        if function not in self._is_brief:
            self._is_brief[function] = (
                self._estimate_calls(function) * _LEAST_CALL_NS > self._inclusive[function]
            )
        return self._is_brief[function]

    def _estimate_calls(self, function: _Function) -> float:
        by_symbol: defaultdict[tuple[Binary, Symbol], Counter[int]] = defaultdict(Counter)
        for place, ns in self._own[function].items():
            if place.binary and (symbol := self._names.of[place].symbol):
                by_symbol[place.binary, symbol][place.address] += ns
        return sum(_calls_of(binary, symbol, times) for (binary, symbol), times in by_symbol.items())


def _excluding(
    exclusions: Sequence[Location], function: _Function, name: SourceName | None
) -> tuple[str, ...]:
    """The exclusions that match, as typed."""
    is_program = not _LIBRARY.search(os.path.basename(function.object))
    return tuple(
        each.text
        for each in exclusions
        if each.object is None
        or each.names_file(function.object)
        or (is_program and each.object == "program")
        if each.name == function.name or (name and pattern_of(each).matches(name))
    )


def _calls_of(binary: Binary, symbol: Symbol, times: Mapping[int, int]) -> float:
    if symbol.size <= _LARGEST_READ:
        with suppress(*DAMAGE):
            graph = Graph(read_body(binary, symbol))
            once = graph.steps.keys() - graph.in_loops(graph.steps)
            each = min(max(_NS_PER_INSTRUCTION * len(once), _LEAST_ONCE_NS), _MOST_ONCE_NS)
            return sum(ns for address, ns in times.items() if address in once) / each
    return 0
