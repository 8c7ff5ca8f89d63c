"""From a symbol to the function of the source that it is a part of."""

from hwmon.symbols.binary import Binary
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.parts.async_bodies import async_function_of
from hwmon.symbols.parts.openmp import function_of
from hwmon.symbols.search.in_binary import despite_bad_debug_info


def source_function(binary: Binary, symbol: Symbol) -> SourceName | None:
    """The one under which -f would count it. None if nothing tells."""
    return despite_bad_debug_info(
        binary, lambda: async_function_of(binary, symbol) or function_of(binary, symbol)
    )
