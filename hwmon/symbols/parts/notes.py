"""What the user should know about a function that was found."""

from hwmon.phrases import listed
from hwmon.result import Status
from hwmon.symbols.dwarf.encoding import At
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.sites import FoundCode

Versions = dict[str, list[Symbol]]


def note_unread_debug_info(finding: FoundCode) -> None:
    binary = finding.binary
    if binary.debug_info and (units := binary.debug_info.split_units):
        files = (unit.root.string(At.DWO_NAME) or unit.root.string(At.GNU_DWO_NAME) for unit in units)
        finding.note(
            "unreadable-debug-info",
            f"{binary.name} keeps debug information in {listed(files)}. hwmon does not read split DWARF, so "
            f"inlined calls are left out. {binary.how_to_see_inlining}",
            Status.PARTIAL,
        )
    elif binary.debug_damage:
        finding.note(
            "unreadable-debug-info",
            f"{binary.debug_damage}, so inlined calls are left out. Rebuild {binary.name} with -g, or "
            "reinstall its debug information.",
            Status.PARTIAL,
        )


def note_other_versions(finding: FoundCode, symbols: list[Symbol], versions: Versions) -> None:
    for symbol in symbols:
        others = [s.versioned_name for s in versions.get(symbol.name, ()) if s.address not in finding.sites]
        if others:
            finding.note(
                "other-versions",
                f"Counting {symbol.versioned_name}. {finding.binary.name} also has {listed(others)}; "
                "give that name to count it instead.",
            )


def note_go(finding: FoundCode) -> None:
    if finding.binary.is_go:
        finding.sites = {at: site._replace(status=Status.APPROXIMATE) for at, site in finding.sites.items()}
        finding.note(
            "go-function",
            "Go moves a goroutine between threads and stacks, runs others on its thread while it waits, and "
            "inlines small functions, so calls and counts are unreliable. Mark the function //go:noinline "
            "and call runtime.LockOSThread for better ones.",
            Status.APPROXIMATE,
        )
