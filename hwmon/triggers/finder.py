"""Turn the regions that the user asked for into rules, for whatever a process has mapped."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from hwmon.kernel.ptrace import Point, Watchpoint
from hwmon.listener import NoteLog
from hwmon.plan import NO_LIMIT, Plan, Span, Triggers
from hwmon.result import Site, Status, worst
from hwmon.symbols.names.location import Location, parse_location
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.search.selection import Selection, alias_notes, region_names
from hwmon.symbols.sites import CodeSite, Match, Variable
from hwmon.triggers.engine_names import PATCH_ENGINE
from hwmon.triggers.found_region import FoundRegion
from hwmon.triggers.rules import Rule, Start

_MID_FUNCTION = ("line", "address")
_WIDEST_WATCH = 8
_FINDING = "Finding the functions"

ChooseIfunc = Callable[[CodeSite], CodeSite | None]


class RegionRequest(NamedTuple):
    """One -f, or one pfmon trigger, which is then in `span`."""

    position: int
    name: str
    start: Location | None
    stop: Location | None
    span: Span | None

    @property
    def locations(self) -> list[Location]:
        return [location for location in dict.fromkeys((self.start, self.stop)) if location]


def parse_requests(triggers: Triggers, selection: Selection) -> list[RegionRequest]:
    requests = []
    for position, region in enumerate(triggers.regions):
        if isinstance(region, str):
            location = selection.location(region)
            requests.append(RegionRequest(position, location.text, location, location, None))
            continue
        start, stop = (parse_location(text) if text else None for text in (region.start, region.stop))
        name = f"{start.text if start else ''}..{stop.text if stop else ''}"
        if start and start == stop and not region.access and start.text not in triggers.regions:
            name = start.text
        requests.append(RegionRequest(position, name, start, stop, region))
    return requests


def _watchpoint(variable: Variable, access: str) -> Watchpoint:
    lengths = (n for n in (_WIDEST_WATCH, 4, 2) if n <= variable.size and variable.address % n == 0)
    return Watchpoint(variable.address, next(lengths, 1), access)


class Finder:
    def __init__(self, plan: Plan, regions: dict[str, FoundRegion], log: NoteLog) -> None:
        self._plan = plan
        triggers = plan.triggers
        self.selection = Selection(triggers)
        self.requests = parse_requests(triggers, self.selection)
        self._regions = regions
        self.found: dict[Location, ProcessImage] = {}
        """For each location that has appeared, an image that has it."""
        self.names: defaultdict[int, set[str]] = defaultdict(set)
        """The regions of each request: one, or one for each match of a glob."""
        self._triggers, self._log = triggers, log
        self._known: dict[object, list[Rule]] = {}
        self._depends_on_process = False
        for request in self.requests:
            if request.span or not (request.start and request.start.is_glob):
                is_named = request.name not in triggers.chosen
                self._regions.setdefault(request.name, FoundRegion(request.position, is_named))

    def sources(self, image: ProcessImage) -> Hashable:
        """Equal for two images that have the same rules, if their IFUNCs choose alike."""
        with image.work.watched(_FINDING):
            return tuple(
                tuple(image.find_variable(end))
                if request.span and request.span.access
                else image.sources_of(end)
                for request in self.requests
                for end in request.locations
            )

    def rules(self, image: ProcessImage, choose: ChooseIfunc, refuse: Callable[[str], None]) -> list[Rule]:
        """An attach asks twice, and the second time the target stands still. Raises CutShortError."""
        sources = self.sources(image)
        if sources not in self._known:
            self._depends_on_process = False
            with image.work.watched(_FINDING):
                rules = self._find_rules(image, choose, refuse)
            self._known = {} if self._depends_on_process else {sources: rules}
            return rules
        return self._known[sources]

    def _find_rules(
        self, image: ProcessImage, choose: ChooseIfunc, refuse: Callable[[str], None]
    ) -> list[Rule]:
        functions = self._functions(image, choose, refuse)
        found: dict[str, Rule] = {}
        for request in self.requests:
            if request.span:
                rules = [self._span(request, request.span, image, choose)]
            else:
                rules = [self._function(m.name, request, [m], image) for m in functions[request.position]]
            for rule in rules:
                self.names[request.position].add(rule.name)
                if rule.starts or rule.open_at_birth or rule.stops:
                    found.setdefault(rule.name, self._with_limits(rule, request.span))
        # Where there is no room for every jump, a function's own code comes before the copies in it.
        return sorted(found.values(), key=lambda rule: any(s.site and s.site.copy for s in rule.starts))

    def is_incomplete(self, request: RegionRequest) -> bool:
        """Whether one of its regions was not watched everywhere."""
        return any(
            self._regions[name].is_unwatched for name in self.names[request.position] if name in self._regions
        )

    def opening_rules(self) -> list[Rule]:
        """A span without a start is open from the first instruction, before its stop can be found."""
        unstarted = (request for request in self.requests if request.start is None)
        return [
            self._with_limits(Rule(r.name, (), frozenset(), open_at_birth=True), r.span) for r in unstarted
        ]

    def _functions(
        self, image: ProcessImage, choose: ChooseIfunc, refuse: Callable[[str], None]
    ) -> defaultdict[int, list[Match]]:
        """The matches of each -f, by its position. A function that several of them find is there once."""
        found: list[tuple[RegionRequest, Location, Match]] = []
        for request in self.requests:
            if request.span or not request.start:
                continue
            matches = self._code(request.start, image, choose)
            if _is_mid_function(matches):
                refuse(
                    f"{request.name} is not the start of a function, so it has no return. "
                    "Give --trigger-code-start and --trigger-code-stop."
                )
            else:
                found += [(request, request.start, match) for match in matches]
        names = region_names([(location, match) for _, location, match in found])
        self._log.add(*alias_notes(names))
        taken: dict[str, tuple[int, Match]] = {}
        # A name that is given by itself has all of its function, where a glob may leave some out.
        for request, _, match in sorted(found, key=lambda each: each[1].is_glob):
            name = names[match.name]
            self.names[request.position].add(name)
            if name != match.name:
                if match.name in self._regions:
                    self._regions[match.name].is_alias = True
            else:
                taken.setdefault(name, (request.position, match))
        functions = defaultdict[int, list[Match]](list)
        for match in _nested([match for _, match in taken.values()]):
            functions[taken[match.name][0]].append(match)
        return functions

    def _span(self, request: RegionRequest, span: Span, image: ProcessImage, choose: ChooseIfunc) -> Rule:
        if span.access:
            return self._data_span(request, image, span.access)
        starts, stops = (self._code(end, image, choose) for end in (request.start, request.stop))
        sites = [site for match in starts for site in match.sites]
        if _is_mid_function(starts) or not sites or sites != [s for match in stops for s in match.sites]:
            return self._code_span(request, starts, stops)
        return self._function(request.name, request, _nested(starts), image)

    def _code(self, location: Location | None, image: ProcessImage, choose: ChooseIfunc) -> list[Match]:
        if not location:
            return []
        matches = []
        for match in self.selection.take(location, image.find_code(location)):
            self.found[location] = image
            if len(match.sites) == 1 and match.sites[0].kind != "ifunc":  # As nearly all of a glob's are.
                matches.append(match)
                continue
            self._depends_on_process |= any(site.kind == "ifunc" for site in match.sites)
            sites = (choose(site) if site.kind == "ifunc" else site for site in match.sites)
            unique = {site.address: site for site in sites if site}
            matches.append(match._replace(sites=tuple(unique.values())))
        return matches

    def _add_notes(self, match: Match, region: str) -> None:
        # The patch engine follows such loops, and says so itself when it cannot.
        is_followed = self._triggers.engine in ("auto", PATCH_ENGINE)
        for note in match.notes:
            if not (is_followed and note.code == "openmp-in-callee"):
                self._log.note(note.code, note.message, region)

    def _record(self, name: str, request: RegionRequest, matches: list[Match]) -> FoundRegion:
        if name not in self._regions:
            self._regions[name] = FoundRegion(request.position, is_named=False)
        findings = self._regions[name]
        for match in matches:
            if match.notes:
                self._add_notes(match, name)
            status = worst(match.status, *[site.status for site in match.sites])
            findings.add([Site(site.symbol, site.object, site.kind) for site in match.sites], status)
        return findings

    def _function(self, name: str, request: RegionRequest, matches: list[Match], image: ProcessImage) -> Rule:
        findings = self._record(name, request, matches)
        sites = [site for match in matches for site in match.sites]
        findings.has_calls &= all(match.has_calls for match in matches)
        if request.span and not request.span.follow and any(site.kind == "openmp" for site in sites):
            findings.add(status=Status.PARTIAL)
            self._log.note(
                "first-task-only",
                f"{name} hands work to OpenMP threads, and the trigger fires in the first task only. "
                "Add --trigger-code-follow to count their shares.",
                name,
            )
        starts = (
            Start(s.address, frozenset(s.exits) if s.kind == "inline" or image.is_entry_point(s) else None, s)
            for s in sites
        )
        return Rule(name, tuple(starts))

    def _code_span(self, request: RegionRequest, starts: list[Match], stops: list[Match]) -> Rule:
        self._record(request.name, request, starts + stops)
        exits = frozenset[Point](site.address for site in _beginnings(stops))
        entries = tuple(Start(site.address, exits, site) for site in _beginnings(starts))
        return Rule(request.name, entries, exits, open_at_birth=request.start is None)

    def _data_span(self, request: RegionRequest, image: ProcessImage, access: str) -> Rule:
        starts, stops = (self._watches(request, end, image, access) for end in (request.start, request.stop))
        exits = frozenset[Point](stops)
        entries = tuple(Start(watch, exits, None) for watch in starts)
        return Rule(request.name, entries, exits, open_at_birth=request.start is None)

    def _watches(
        self, request: RegionRequest, location: Location | None, image: ProcessImage, access: str
    ) -> list[Watchpoint]:
        if not location:
            return []
        watches = []
        for variable in image.find_variable(location):
            self.found[location] = image
            self._regions[request.name].add([Site(variable.symbol, variable.object, "data")])
            watches.append(_watchpoint(variable, access))
            if variable.size > watches[-1].length:
                self._log.note(
                    "variable-partly-watched",
                    f"{variable.symbol} has {variable.size} bytes, and a watchpoint covers its first "
                    f"{watches[-1].length}. Give an address to watch another part.",
                    request.name,
                )
        return watches

    def _with_limits(self, rule: Rule, span: Span | None) -> Rule:
        is_named = rule.name not in self._regions or self._regions[rule.name].is_named
        once = 1 if span and not span.repeat else None
        return rule._replace(
            first_task_only=bool(span and not span.follow),
            skip=self._triggers.skip_calls,
            limit=self._triggers.max_calls or once,
            has_slowdown_limit=self._plan.slowdown_limit(is_named) != NO_LIMIT,
        )


def _nested(matches: list[Match]) -> list[Match]:
    if not any(site.copy for match in matches for site in match.sites):
        return matches
    from hwmon.symbols.inlining.nesting import nest_copies  # It reads line tables, with a large library.

    return nest_copies(matches)


def _is_mid_function(matches: list[Match]) -> bool:
    return any(site.kind in _MID_FUNCTION for match in matches for site in match.sites)


def _beginnings(matches: list[Match]) -> list[CodeSite]:
    """A span's end is where a function begins, not where each of its OpenMP or coroutine bodies does."""
    sites = [site for match in matches for site in match.sites]
    return [site for site in sites if site.kind not in ("openmp", "coroutine")] or sites
