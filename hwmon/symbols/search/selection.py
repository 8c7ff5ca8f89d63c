"""Which of the functions that were found become regions: what globs leave out, and which names are one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from hwmon.phrases import listed, plural
from hwmon.plan import Triggers
from hwmon.result import Note
from hwmon.symbols.names.location import Location, parse_exclusions, parse_location
from hwmon.symbols.sites import LeftOut, Match

_REMEDY = "To measure one anyway, give its name to -f; for its calls too, mark it noinline."


class Selection:
    """It remembers what was left out in any process of a run, to say so once."""

    def __init__(self, triggers: Triggers) -> None:
        self._exclusions = parse_exclusions(triggers.exclude)
        self._no_inlined = triggers.no_inlined
        self._used = set(triggers.excluded_from_top)
        self._left_out: defaultdict[Location, dict[str, set[LeftOut]]] = defaultdict(dict)
        self._named: set[str] = set()

    def location(self, text: str) -> Location:
        """Parse the argument of a -f. Nothing is left out of a function that is named by itself."""
        location = parse_location(text)
        if not location.is_glob:
            return location
        return location._replace(exclusions=self._exclusions, no_inlined=self._no_inlined, no_brief=True)

    def take(self, location: Location, matches: Iterable[Match]) -> list[Match]:
        """The matches, less those of which nothing is left."""
        taken = []
        for match in matches:
            self._used.update(match.excluded_by)
            if match.left_out:
                self._left_out[location][match.name] = set(match.left_out)
            if not location.is_glob:
                self._named.add(match.name)
            if match.sites or not match.left_out:
                taken.append(match)
        return taken

    def why_empty(self, location: Location) -> str:
        """Why a glob gave no region. It is empty if that is because the glob matched nothing."""
        causes = []
        if names := self._names(location, LeftOut.EXCLUDED):
            causes.append(f"--exclude leaves out {listed(names)}. Exclude less, or widen the glob.")
        if names := self._names(location, LeftOut.ONLY_INLINED):
            causes.append(f"--no-inlined leaves out {listed(names)}. Run without it.")
        if names := self._names(location, LeftOut.BRIEF):
            causes.append(f"A glob leaves out inlined code that is too brief: {listed(names)}. {_REMEDY}")
        return " ".join([f"Nothing is left of what {location.text} matches.", *causes]) if causes else ""

    def notes(self) -> Iterator[Note]:
        """At the end of the run, when no library can bring more."""
        for exclusion in self._exclusions:
            if exclusion.text not in self._used:
                yield Note(
                    "exclude-unmatched",
                    f"--exclude '{exclusion.text}' left nothing out: it matches none of the functions that a "
                    "glob or --top found. hwmon --print-syms PROGRAM lists their names.",
                )
        brief = {name for location in self._left_out for name in self._names(location, LeftOut.BRIEF)}
        if names := sorted(brief - self._named, key=lambda name: (name.startswith(("std::", "_")), name)):
            yield Note(
                "inlined-left-out",
                "A glob leaves out inlined copies with no call and no loop to speak of, which can be neither "
                "timed nor counted. Their cost shows in their callers. That concerns "
                f"{plural(len(names), 'function')}: {listed(names)}. {_REMEDY}",
            )

    def _names(self, location: Location, reason: LeftOut) -> list[str]:
        return [name for name, reasons in self._left_out.get(location, {}).items() if reason in reasons]


def region_names(found: Sequence[tuple[Location, Match]]) -> dict[str, str]:
    """For each match's name, that of its region. Names that begin at the same places are one region.

    It goes by the first name that was given by itself, or else by the most public one.
    """
    groups: dict[object, list[tuple[Location, Match]]] = {}
    for location, match in found:
        # Two inlined copies may begin at one instruction, and still be different functions.
        places = frozenset(
            (site.address, site.symbol if site.kind == "inline" else "") for site in match.sites
        )
        groups.setdefault(places or match.name, []).append((location, match))
    names: dict[str, str] = {}
    for group in groups.values():
        given = (match.name for location, match in group if not location.is_glob)
        best = next(given, None) or min((match.name for _, match in group), key=_most_public_first)
        for _, match in group:
            names.setdefault(match.name, names.get(best, best))
    return names


def _most_public_first(name: str) -> tuple[bool, int, bool, str]:
    return name.startswith("_"), len(name), name.isupper(), name


def alias_notes(names: dict[str, str]) -> Iterator[Note]:
    """`names` are from `region_names`."""
    aliases = defaultdict[str, list[str]](list)
    for name, region in names.items():
        if name != region:
            aliases[region].append(name)
    for region, others in aliases.items():
        message = f"{region} is the same code as {listed(others)}, so they are one region."
        yield Note("aliases", message, region)
