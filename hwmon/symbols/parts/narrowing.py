"""What a glob leaves out of the code that goes by one name."""

from collections.abc import Iterable

from hwmon.result import Status
from hwmon.symbols.dwarf.functions import name_of
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.inlining.brief import is_brief
from hwmon.symbols.inlining.copies import host_of
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.pattern import pattern_of
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.parts.gather import Parts
from hwmon.symbols.sites import FoundCode, LeftOut


def narrow(finding: FoundCode, parts: Parts, location: Location) -> None:
    """Take out of `parts` what the location leaves out, and say so in the finding."""
    if location.exclusions:
        _exclude(finding, parts, location.exclusions)
    # An OpenMP body is only a part of its function, whose calls begin elsewhere.
    has_entry = parts.async_bodies or any(finding.binary.kind(s) != "openmp" for s in parts.symbols)
    if location.no_inlined and parts.copies and not has_entry:
        finding.left_out.add(LeftOut.ONLY_INLINED)
        parts.symbols = []
        parts.copies = []
    if location.no_brief:
        _leave_out_brief_copies(finding, parts)


def _leave_out_brief_copies(finding: FoundCode, parts: Parts) -> None:
    binary = finding.binary
    # gcc may credit the call that starts an OpenMP body to the caller.
    if any(binary.kind(symbol) == "openmp" for symbol in parts.symbols):
        return
    # A copy inside the function itself, as in recursion, is counted with that and needs no probes.
    own = {symbol.address for symbol in parts.symbols}
    copies = set(parts.copies)
    brief = {
        copy
        for copy in parts.copies
        if copies.isdisjoint(copy.ancestors()) and (host := host_of(binary, copy)) and host.address not in own
        if is_brief(binary, host, copy)
    }
    if brief:
        finding.left_out.add(LeftOut.BRIEF)
        finding.status = Status.PARTIAL
        finding.has_calls = False
        parts.copies = [copy for copy in parts.copies if brief.isdisjoint((copy, *copy.ancestors()))]


def _exclude(finding: FoundCode, parts: Parts, exclusions: Iterable[Location]) -> None:
    binary = finding.binary

    def is_excluded(name: SourceName, symbol: str = "") -> bool:
        matching = [e.text for e in exclusions if e.name == symbol or pattern_of(e).matches(name)]
        if matching:
            finding.left_out.add(LeftOut.EXCLUDED)
            finding.excluded_by.update(matching)
        return bool(matching)

    def is_kept(symbol: Symbol) -> bool:
        """A function is left out under all its names, or its probes would stay."""
        names = {symbol, *(s for s in binary.names_at(symbol.address) if s.address == symbol.address)}
        excluded = [each for each in names if is_excluded(binary.source_name(each), each.name)]
        return not excluded

    parts.symbols = list(filter(is_kept, parts.symbols))
    parts.copies = [copy for copy in parts.copies if not is_excluded(name_of(copy))]
    # The bodies of an async fn have names of their own, inside its name.
    if is_excluded(SourceName(tuple(finding.name.split("::")))):
        parts.symbols = []
        parts.async_bodies = []
        parts.copies = []
