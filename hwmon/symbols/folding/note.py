"""Telling the user whose calls are counted along with those of the function."""

from collections.abc import Collection, Iterable

from hwmon.phrases import listed
from hwmon.result import Status
from hwmon.symbols.dwarf.entries import Entry
from hwmon.symbols.elf.symbol_table import STT_GNU_IFUNC, Symbol
from hwmon.symbols.folding.aliases import aliases_of, is_deliberate
from hwmon.symbols.folding.thunks import thunks_to
from hwmon.symbols.folding.vanished import names_folded_by_gcc, names_folded_into
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.sites import FoundCode

# glibc's resolvers choose the same code for both.
_SHARED_IMPLEMENTATIONS = {"memcpy": "memmove", "memmove": "memcpy"}
_REMEDY = "build with -g, and without --icf or -fmerge-functions; give gcc -fno-ipa-icf too"
_RUST_REMEDY = "build with -g -C opt-level=1, or on nightly with -Z merge-functions=disabled"


def note_shared_code(
    finding: FoundCode, symbols: Iterable[Symbol], copies: Iterable[Entry], own: Collection[SourceName]
) -> None:
    """`own` are the functions that were asked for. The symbols may also be of those that they became."""
    binary = finding.binary
    folded: list[SourceName] = []
    aliases: list[SourceName] = []
    for symbol in symbols:
        if symbol.type == STT_GNU_IFUNC and symbol.name in _SHARED_IMPLEMENTATIONS:
            aliases.append(SourceName((_SHARED_IMPLEMENTATIONS[symbol.name],)))
        for alias in aliases_of(binary, symbol):
            if (name := binary.source_name(alias)) not in own:
                (aliases if is_deliberate(binary, symbol, alias) else folded).append(name)
        folded += map(binary.source_name, thunks_to(binary, symbol))
        folded += names_folded_into(binary, symbol)
    for copy in {copy.lineage[-1]: copy for copy in copies}.values():
        folded += names_folded_by_gcc(binary, copy)
    folded = [name for name in folded if name not in own]
    if folded:
        note_folded(finding, folded + aliases)
    elif aliases:
        finding.note("shared-code", _message(finding, aliases))


def note_folded(finding: FoundCode, others: Iterable[SourceName]) -> None:
    remedy = _RUST_REMEDY if finding.binary.is_rust else _REMEDY
    message = f"{_message(finding, others)} Unless one is declared an alias, {remedy}."
    finding.note("shared-code", message, Status.APPROXIMATE)


def _message(finding: FoundCode, others: Iterable[SourceName]) -> str:
    names = listed(name.full for name in others)
    return f"{finding.name} shares its code with {names}, whose calls are counted too."
