"""What the user should know about a function that was found."""

from collections.abc import Collection

from hwmon.phrases import listed
from hwmon.result import Status
from hwmon.symbols.dwarf.encoding import At
from hwmon.symbols.finding import Finding
from hwmon.symbols.names import SourceName
from hwmon.symbols.table import STT_GNU_IFUNC, Symbol

Versions = dict[str, list[Symbol]]

# glibc's resolvers choose the same code for both.
_SHARED_IMPLEMENTATIONS = {"memcpy": "memmove", "memmove": "memcpy"}


def note_unread_debug_info(finding: Finding) -> None:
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


def _is_spelling(symbol: Symbol, alias: Symbol) -> bool:
    """Whether two symbols are a public and an internal name of one C function: malloc and __libc_malloc."""
    shorter, longer = sorted((symbol.name.strip("_"), alias.name.strip("_")), key=len)
    is_internal = symbol.name.startswith("_") or alias.name.startswith("_") or bool(symbol.version)
    return is_internal and shorter in longer and not alias.name.startswith(("_Z", "_R"))


def note_shared_code(finding: Finding, symbols: list[Symbol], names: Collection[SourceName]) -> None:
    """Compilers and linkers fold functions with identical code into one."""
    binary, own, others = finding.binary, set(names), []
    for symbol in symbols:
        if symbol.type == STT_GNU_IFUNC and symbol.name in _SHARED_IMPLEMENTATIONS:
            others.append(_SHARED_IMPLEMENTATIONS[symbol.name])
        for alias in binary.names_at(symbol.address):
            name = binary.source_name(alias)
            if alias.address == symbol.address and name not in own and not _is_spelling(symbol, alias):
                others.append(name.full)
    if not others:
        return
    message = f"{finding.name} shares its code with {listed(others)}, whose calls are counted too."
    if all(s.type == STT_GNU_IFUNC or (s.is_global and binary.elf.is_library) for s in symbols):
        finding.note("shared-code", message)
    else:
        remedy = "To tell them apart, build with -fno-ipa-icf and link without --icf."
        finding.note("shared-code", f"{message} {remedy}", Status.APPROXIMATE)


def note_other_versions(finding: Finding, symbols: list[Symbol], versions: Versions) -> None:
    for symbol in symbols:
        others = [s.versioned_name for s in versions.get(symbol.name, ()) if s.address not in finding.sites]
        if others:
            finding.note(
                "other-versions",
                f"Counting {symbol.versioned_name}. {finding.binary.name} also has {listed(others)}; "
                "give that name to count it instead.",
            )


def note_go(finding: Finding) -> None:
    if finding.binary.is_go:
        finding.sites = {at: site._replace(status=Status.APPROXIMATE) for at, site in finding.sites.items()}
        finding.note(
            "go-function",
            "Go moves a goroutine between threads and stacks, runs others on its thread while it waits, and "
            "inlines small functions, so calls and counts are unreliable. Mark the function //go:noinline "
            "and call runtime.LockOSThread for better ones.",
            Status.APPROXIMATE,
        )
