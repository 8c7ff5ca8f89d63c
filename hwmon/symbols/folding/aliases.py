"""Several symbols at one address: either functions that were folded, or names that the author gave to one."""

from collections.abc import Iterator

from hwmon.symbols.binary import Binary
from hwmon.symbols.elf.symbol_table import STT_GNU_IFUNC, Symbol

# gcc writes a name up to this long into the entry itself, and longer ones into .debug_str.
_SHORT_NAME = 3


def aliases_of(binary: Binary, symbol: Symbol) -> Iterator[Symbol]:
    for alias in binary.names_at(symbol.address):
        if alias.address == symbol.address and not _is_spelling(binary, symbol, alias):
            yield alias


def _is_spelling(binary: Binary, symbol: Symbol, alias: Symbol) -> bool:
    """Whether two symbols are a public and an internal name of one C function: malloc and __libc_malloc."""
    if alias.name.startswith(("_Z", "_R")) or "_MOD_" in alias.name:
        return False
    shorter, longer = sorted((symbol.name.strip("_"), alias.name.strip("_")), key=len)
    is_internal = symbol.name.startswith("_") or alias.name.startswith("_")
    return shorter in longer and (is_internal or (bool(symbol.version) and not binary.linker_can_fold))


def is_deliberate(binary: Binary, symbol: Symbol, alias: Symbol) -> bool:
    """Whether a library's author gave one function both names, as with strtol and strtoll."""
    if symbol.type == STT_GNU_IFUNC:
        return True
    if not (symbol.is_global and binary.elf.is_library):
        return False
    if binary.is_rust:  # rustc gives no function an address of its own
        return False
    name, other = binary.source_name(symbol), binary.source_name(alias)
    if other.language == "c++":  # gcc folds virtual functions and constructors into aliases
        return name.plain == other.plain and not binary.linker_can_fold
    if not binary.linker_can_fold:
        return True
    return binary.has_debug_info(symbol.address) and not all(_is_written(binary, s) for s in (symbol, alias))


def _is_written(binary: Binary, symbol: Symbol) -> bool:
    """Whether the debug information may have such a function. It has none for a mere alias."""
    name = binary.source_name(symbol).scopes[-1].encode()
    strings = binary.debug_info.section("str") if binary.debug_info else b""
    return len(name) <= _SHORT_NAME or name + b"\0" in strings
