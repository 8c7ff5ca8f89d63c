"""A few of the program's own functions that cover its cost, and are as specific as that allows.

None of them calls another, however indirectly, so their costs add up. The choice starts at the top of the
call graph. A function then gives way to some of those below it, for as long as little of the cover is lost.
"""

import os
import re
from collections.abc import Iterable, Mapping, Set

from hwmon.session.sampling.libraries import is_openmp_runtime
from hwmon.session.simulated.call_graph import reachable
from hwmon.session.simulated.profile.names import SourceFunction

_LEAST_SHARE = 0.04
_KEPT_SHARE = 0.85
_GOOD_COVER = 0.5
_RUNTIME = re.compile(
    r"ld-|ld\.so|vgpreload_|mca_|lib(c|m|mvec|pthread|dl|rt|gcc_s|stdc\+\+|c\+\+|c\+\+abi|gfortran"
    r"|mpi|mpich|open-pal|open-rte|pmix|hwloc|uc[pst])[-.]"
)
_STANDARD_SCOPES = ("std", "__gnu_cxx", "core", "alloc")


class Suggester:
    """`costs` are of one event, with callees, and `total` is the whole run's."""

    def __init__(
        self,
        costs: Mapping[SourceFunction, int],
        callees: Mapping[SourceFunction, Set[SourceFunction]],
        total: int,
    ) -> None:
        self._costs = costs
        self._total = total
        large = [each for each, cost in costs.items() if cost > _LEAST_SHARE * total and is_own(each)]
        self._below = {function: reachable(callees, callees.get(function, ())) for function in large}
        # Of two that cost the same, the caller comes first.
        self._large = sorted(large, key=lambda each: (-costs[each], -len(self._below[each]), repr(each)))

    def choose(self, most: int) -> list[SourceFunction]:
        """An address stands in for a name only where the names cover little."""
        named = self._choose_among([function for function in self._large if function.name], most)
        if self.cover(named) >= _GOOD_COVER * self._total:
            return named
        return max(named, self._choose_among(self._large, most), key=self.cover)

    def cover(self, functions: Iterable[SourceFunction]) -> int:
        return sum(self._costs[function] for function in functions)

    def _choose_among(self, candidates: list[SourceFunction], most: int) -> list[SourceFunction]:
        chosen = self._extend([], candidates, most)
        least = _KEPT_SHARE * self.cover(chosen)
        tried: set[SourceFunction] = set()
        while function := next((each for each in chosen if each not in tried), None):
            tried.add(function)
            others = [each for each in chosen if each != function]
            below = [each for each in candidates if each in self._below[function] and each not in tried]
            # Another that calls the same code gives way too.
            finer = self._extend(self._extend([], below, most), others, most)
            if below and self.cover(finer) >= least:
                chosen = finer
        return sorted(chosen, key=candidates.index)

    def _extend(
        self, chosen: list[SourceFunction], candidates: list[SourceFunction], most: int
    ) -> list[SourceFunction]:
        chosen = list(chosen)
        for function in candidates:
            overlaps = any(each in self._below[function] or function in self._below[each] for each in chosen)
            if len(chosen) < most and function not in chosen and not overlaps:
                chosen.append(function)
        return chosen


def is_own(function: SourceFunction) -> bool:
    file = os.path.basename(function.object)
    if not function.is_one_function or _RUNTIME.match(file) or is_openmp_runtime(file):
        return False
    scopes = function.name.scopes if function.name else ("",)
    is_standard = len(scopes) > 1 and scopes[0] in _STANDARD_SCOPES
    return not is_standard and not scopes[0].startswith(("_start", "__libc_"))
