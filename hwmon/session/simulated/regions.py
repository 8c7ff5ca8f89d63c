"""Find each -f in the programs that ran, and add their dumps to the threads' sums."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from hwmon.errors import UsageError
from hwmon.listener import Listener, NoteLog
from hwmon.phrases import listed
from hwmon.plan import Plan
from hwmon.result import NEVER_FIRED, Note, Site, Status
from hwmon.session.simulated.call_graph import CallGraph
from hwmon.session.simulated.ffi_calls import includes_end_of_libffi, restore_ffi_calls
from hwmon.session.simulated.programs import ThreadDumps
from hwmon.session.simulated.region_cost import Omission, cost_of, entries_of
from hwmon.session.simulated.workers import OpenMpWork
from hwmon.symbols.binary import Binary
from hwmon.symbols.elf.reader import DAMAGE, describe_damage
from hwmon.symbols.names.location import Location
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.process.loading import Loaded
from hwmon.symbols.search.in_process import find_code
from hwmon.symbols.search.selection import Selection, alias_notes, region_names
from hwmon.symbols.search.why_missing import why_missing, why_unreached
from hwmon.symbols.sites import CodeSite, Match

_SYSTEM_DIRECTORIES = ("/usr/", "/bin/", "/sbin/")
_NOTES_OF_REAL_RUNS = ("inlined", "go-function", "openmp-in-callee")
_INCLUDES_LIBFFI = (
    "was called through libffi, as by ctypes, and a tail call ended that. callgrind adds a few dozen of "
    "libffi's instructions to each such call. For exact counts, build with -fno-optimize-sibling-calls."
)


class SimulatedRegion:
    """`is_partial`: some of its code cannot be seen, in whichever thread ran it."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.sites: dict[Site, None] = {}
        self.is_partial = False


class RegionFinder:
    def __init__(self, plan: Plan, listener: Listener, log: NoteLog) -> None:
        self.selection = Selection(plan.triggers)
        texts = (text for text in plan.triggers.regions if isinstance(text, str))
        self._locations = list(map(self.selection.location, texts))
        for location in self._locations:
            if location.file:
                raise UsageError(
                    f"--simulate counts whole functions, and {location.text} is a line. Name one."
                )
        self._files = SymbolFiles(plan.symbol_files, listener)
        self._log = log
        self._regions = {each.text: SimulatedRegion(each) for each in self._locations if not each.is_glob}
        self._found_in: dict[Location, list[Loaded]] = {}
        self._names: dict[Location, set[str]] = {each: {each.text} for each in self._locations}
        self._likeliest: list[Loaded] = []

    @property
    def regions(self) -> dict[str, SimulatedRegion]:
        """The regions by name, in the order of the options."""
        return dict(sorted(self._regions.items(), key=lambda item: self._locations.index(item[1].location)))

    def add(self, shares: Sequence[ThreadDumps]) -> None:
        """Add the dumps of one program's threads to their sums for each region."""
        if not self._locations:
            return
        paths = {path for share in shares for dump in share.dumps for path in dump.objects}
        objects = self._open(paths)
        with self._files.work.watched("Finding the functions", may_be_cut=False):
            sites = self._find(objects)
        self._files.save()
        if len(objects) < len(paths):
            for name in self._regions.keys() - sites.keys():
                for share in shares:
                    share.thread.omissions.setdefault(name, set()).add(Omission.UNREADABLE)
        watched = {(site.object, site.address) for found in sites.values() for site in found}
        if not watched:
            return
        binaries = {loaded.binary.path: loaded.binary for loaded in objects}
        entries = {name: entries_of(found) for name, found in sites.items()}
        graphs = []
        for thread, dumps in shares:
            dumps, unclear = restore_ffi_calls(dumps, set().union(*entries.values()), binaries)
            graphs.append(CallGraph(dumps, watched))
            for name in (name for name in entries if entries[name] & unclear):
                thread.omissions.setdefault(name, set()).add(Omission.THROUGH_LIBFFI)
        openmp = OpenMpWork(graphs, binaries)
        for name, found in sites.items():
            started = openmp.of_region(entries[name])
            if started.has_unknown:
                self._regions[name].is_partial = True
                self._log.note(
                    "workers-unwatched",
                    f"{name} starts OpenMP code that hwmon could not find, so the workers' shares of it are "
                    "left out. Simulate with OMP_NUM_THREADS=1, or without -f.",
                    name,
                )
            for (thread, _), graph in zip(shares, graphs, strict=True):
                calls, invocations, costs, omissions = cost_of(graph, found, started)
                if calls:
                    thread.calls[name] += calls
                    thread.invocations[name] += invocations
                    thread.costs.setdefault(name, Counter()).update(costs)
                if omissions:
                    thread.omissions.setdefault(name, set()).update(omissions)
                if calls and includes_end_of_libffi(graph, entries[name], binaries):
                    self._log.note("includes-libffi", f"{name} {_INCLUDES_LIBFFI}", name)
                self._name_implementations(name, found, graph)

    def never_fired(self, fired: set[str], is_complete: bool) -> Iterator[Note]:
        for location in self._locations:
            regions = {name: each for name, each in self._regions.items() if name in self._names[location]}
            if fired.intersection(regions):
                continue
            if not is_complete or any(region.is_partial for region in regions.values()):
                message = f"No call of {location.text} was counted; the other notes say why."
            elif objects := self._found_in.get(location):
                message = f"{location.text} never fired. {why_unreached(objects, location)}"
            else:
                message = self.selection.why_empty(location) or why_missing(self._likeliest, [], location)
            yield Note(NEVER_FIRED, message, location.text)

    def _open(self, paths: set[str]) -> list[Loaded]:
        """The readable files, the program first. callgrind gives their own addresses, so there is no bias."""
        objects = []
        for path in sorted(paths):
            try:
                binary = self._files.open(path, path)
                objects.append(Loaded(binary, 0, not binary.elf.is_library))
            except DAMAGE as error:
                self._log.note("not-simulated", f"{describe_damage(path, error)}.")
        objects.sort(key=lambda loaded: not loaded.is_program)
        # Among a shell, env and the user's own program, it is the last that the user means.
        if objects and (
            not self._likeliest or _is_system_program(self._likeliest) or not _is_system_program(objects)
        ):
            self._likeliest = objects
        return objects

    def _find(self, objects: list[Loaded]) -> dict[str, list[CodeSite]]:
        if not objects:
            return {}
        found = [
            (location, match)
            for location in sorted(self._locations, key=lambda location: location.is_glob)
            for match in self.selection.take(location, find_code(objects, location))
        ]
        names = region_names(found)
        sites = {}
        self._log.add(*alias_notes(names))
        for location, match in found:
            self._found_in[location] = objects
            self._names[location].add(names[match.name])
            if names[match.name] != match.name:
                if match.name in self._regions and not self._regions[match.name].sites:
                    del self._regions[match.name]
            elif match.name not in sites:
                region = self._regions.setdefault(match.name, SimulatedRegion(location))
                region.sites |= {Site(site.symbol, site.object, site.kind): None for site in match.sites}
                region.is_partial |= match.status is Status.PARTIAL
                for note in match.notes:
                    if note.code not in _NOTES_OF_REAL_RUNS:
                        self._log.note(note.code, note.message, match.name)
                sites[match.name] = list(self._visible(match, objects))
        return sites

    def _visible(self, match: Match, objects: list[Loaded]) -> Iterator[CodeSite]:
        binaries = {loaded.binary.path: loaded.binary for loaded in objects}
        for site in match.sites:
            if obstacle := _obstacle(site, binaries[site.object]):
                self._regions[match.name].is_partial = True
                self._log.note("not-simulated", f"{match.name} {obstacle}", match.name)
            else:
                yield site

    def _name_implementations(self, name: str, sites: Sequence[CodeSite], graph: CallGraph) -> None:
        """callgrind does not say what a resolver chose, but the choice is usually named after it."""
        for site in (site for site in sites if site.kind == "ifunc"):
            self._regions[name].is_partial = True
            self._log.note(
                "not-simulated",
                f"{name} is an IFUNC, and callgrind does not say which implementation it stands for. "
                "Give -f the name of that one.",
                name,
            )
            ran = {
                node.name for nodes in graph.callees.values() for node in nodes if node.object == site.object
            }
            if related := sorted(other for other in ran if f"_{site.symbol}_" in other):
                self._log.note(
                    "not-simulated",
                    f"Of functions with names like {name}, these ran: {listed(related)}.",
                    name,
                )


def _is_system_program(objects: Sequence[Loaded]) -> bool:
    return objects[0].binary.path.startswith(_SYSTEM_DIRECTORIES)


def _obstacle(site: CodeSite, binary: Binary) -> str:
    if site.kind == "address":
        return "is not the start of a function, so it has no return. Name a function."
    if binary.is_go:
        return "is Go code, whose stacks callgrind cannot follow. Simulate the whole program, without -f."
    with contextlib.suppress(*DAMAGE):
        text = binary.elf.sections.get(".text")
        if text and 0 <= site.address - text.address < text.size:
            return ""
    return "has code outside the .text section, which callgrind cannot place. Measure its caller."
