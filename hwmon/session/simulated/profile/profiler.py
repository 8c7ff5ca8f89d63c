"""Add up the dumps of every program, and make the `Profile` of the run."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence

from hwmon.errors import UsageError
from hwmon.listener import Listener, NoteLog
from hwmon.plan import Plan, Sampling
from hwmon.result import Profile, ProfileFunction, ThreadProfile
from hwmon.session.simulated.call_graph import CallGraph
from hwmon.session.simulated.dumps import Costs, EventParts, counts_of
from hwmon.session.simulated.profile import gaps
from hwmon.session.simulated.profile.hot_places import HotPlaces
from hwmon.session.simulated.profile.names import FunctionNames, SourceFunction, labels_of
from hwmon.session.simulated.profile.own_costs import OwnCosts
from hwmon.session.simulated.profile.suggestions import Suggester, is_own
from hwmon.session.simulated.profile.with_callees import CostsWithCallees
from hwmon.session.simulated.programs import SimulatedThread, ThreadDumps
from hwmon.symbols.binary import Binary
from hwmon.symbols.names.short_names import selector_of
from hwmon.symbols.process.file_cache import SymbolFiles

_SUGGESTED = 5


class SimulatedProfiler:
    def __init__(self, plan: Plan, sampling: Sampling, events: EventParts, listener: Listener) -> None:
        if plan.triggers.regions:
            raise UsageError(
                "with --simulate, a profile is of the whole command, so it cannot go with -f. Run the "
                "profile first, and then -f with the functions that it names."
            )
        self._sampling = sampling
        self._events = events
        self._first = next(iter(events))
        self._files = SymbolFiles(plan.symbol_files, listener)
        self._binaries: dict[str, Binary] = {}
        self._threads: dict[SimulatedThread, OwnCosts] = {}
        self._with_callees = CostsWithCallees()

    def add(self, shares: Sequence[ThreadDumps]) -> None:
        """Add the dumps of one program's threads."""
        paths = {path for share in shares for dump in share.dumps for path in dump.objects}
        with self._files.work.watched("Naming the functions", may_be_cut=False):
            names = FunctionNames(self._files, paths)
            self._binaries |= names.binaries
            in_program = []
            for thread, dumps in shares:
                own = OwnCosts(self._sampling.per_line)
                own.read(dumps, names)
                in_program.append(own.of_function)
                if thread in self._threads:  # It ran another program before its exec.
                    self._threads[thread].add(own)
                else:
                    self._threads[thread] = own
            graphs = [CallGraph(share.dumps, watched=()) for share in shares]
            self._with_callees.add(graphs, in_program, names)

    def finish(self, rows: Iterable[SimulatedThread], log: NoteLog) -> Profile:
        whole = OwnCosts(self._sampling.per_line)
        for each in self._threads.values():
            whole.add(each)
        own = self._first_of(whole.of_function)
        total = sum(own.values())
        labels = labels_of(own.keys() | self._with_callees.costs.keys())
        places = HotPlaces(self._events, labels, self._binaries)
        with self._files.work.watched("Finding the hot code", may_be_cut=False):
            hotspots = places.top(whole, self._sampling.top)
            threads = tuple(self._thread(row, places) for row in rows if row in self._threads)
        self._files.save()
        log.add(*gaps.about_functions(own, self._first))
        if self._sampling.per_line:
            log.add(*gaps.about_lines(hotspots, total, {labels[each] for each in own if each.name}))
        profile = Profile(self._first, 1, total, 0, hotspots, threads, user_only=True)
        if self._sampling.whole_program:
            profile = profile._replace(functions=self._functions(whole, labels))
            lacking = [each for each in self._with_callees.incomplete if each.name and is_own(each)]
            log.add(*gaps.about_callees(sorted(labels[each] for each in lacking)))
        if not total:
            return profile
        unnamed = sum(count for function, count in own.items() if gaps.is_unnamed(function))
        return self._with_suggestions(profile._replace(unnamed_percent=100 * unnamed / total))

    def _first_of(self, costs: Mapping[SourceFunction, Costs]) -> dict[SourceFunction, int]:
        parts = self._events[self._first]
        return {function: sum(each[part] for part in parts) for function, each in costs.items()}

    def _thread(self, row: SimulatedThread, places: HotPlaces) -> ThreadProfile:
        own = self._threads[row]
        total = sum(self._first_of(own.of_function).values())
        return ThreadProfile(row.pid, row.tid, row.comm, total, places.top(own, self._sampling.top))

    def _functions(self, own: OwnCosts, labels: Mapping[SourceFunction, str]) -> tuple[ProfileFunction, ...]:
        """Every function that ran, so that their own counts add up to the total."""
        functions = (
            ProfileFunction(
                labels[function],
                function.object,
                counts=counts_of(self._with_callees.costs[function], self._events),
                self_counts=counts_of(costs, self._events),
            )
            for function, costs in own.of_function.items()
        )
        return tuple(sorted(functions, key=lambda each: (-each.counts[self._first], each.function)))

    def _with_suggestions(self, profile: Profile) -> Profile:
        costs = self._first_of(self._with_callees.costs)
        exact = {each: cost for each, cost in costs.items() if each not in self._with_callees.incomplete}
        suggester = Suggester(exact, self._with_callees.callees, profile.samples)
        chosen = suggester.choose(_SUGGESTED)
        return profile._replace(
            suggested=tuple(_selector(function, costs) for function in chosen),
            suggested_percent=100 * suggester.cover(chosen) / profile.samples if chosen else None,
        )


def _selector(function: SourceFunction, others: Collection[SourceFunction]) -> str:
    """What -f takes for it. The object is left out unless another has the name too."""
    file = os.path.basename(function.object)
    if not function.name:
        return f"{file}:{function.start or 0:#x}"
    text = selector_of(function.name, (other.name for other in others if other.name))
    is_shared = any(other.name == function.name and other != function for other in others)
    return f"{file}:{text}" if is_shared else text
