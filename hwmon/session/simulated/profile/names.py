"""Which function of the source each piece of code in the dumps belongs to."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from hwmon.result import UNKNOWN
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import Symbol
from hwmon.symbols.names.short_names import short_names
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.names.spelling import is_instance
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.search.function_of_symbol import source_function


class SourceFunction(NamedTuple):
    """A function with its overloads, clones, cold parts and OpenMP bodies.

    One that only the unwind table knows has its `start` and no name. With neither, it stands for all the
    other code of the object.
    """

    object: str
    name: SourceName | None = None
    start: int | None = None

    @property
    def is_one_function(self) -> bool:
        return self.name is not None or self.start is not None


PLT = SourceFunction("[plt]")
"""The stubs that lead from one object to another. callgrind does not say whose they are."""
IN_NO_FILE = SourceFunction(UNKNOWN)


class FunctionNames:
    """The functions of one program."""

    def __init__(self, files: SymbolFiles, paths: Collection[str]) -> None:
        self.binaries: dict[str, Binary] = {}
        for path in paths:
            with suppress(*DAMAGE):
                self.binaries[path] = files.open(path, path)
        self._last = IN_NO_FILE
        self._last_code = range(0)

    def at(self, path: str, address: int) -> SourceFunction:
        # Addresses come in runs of one function.
        if path == self._last.object and address in self._last_code:
            return self._last
        if not path.startswith("/"):
            return IN_NO_FILE
        with suppress(*DAMAGE):
            if (binary := self.binaries.get(path)) and (symbol := binary.function_at(address)):
                self._last = _function_of_symbol(binary, symbol)
                self._last_code = range(symbol.address, symbol.address + symbol.size)
                return self._last
        return SourceFunction(path)


@per_binary
def _function_of_symbol(binary: Binary, symbol: Symbol) -> SourceFunction:
    if not symbol.name:
        return SourceFunction(binary.path, start=symbol.address)
    name = source_function(binary, symbol)
    if name and not is_instance(name):  # Overloads are one function, as they are to -f.
        name = name._replace(parameters="")
    return SourceFunction(binary.path, name or SourceName((symbol.name,)))


def labels_of(functions: Collection[SourceFunction]) -> dict[SourceFunction, str]:
    """What the report calls each."""
    short = short_names({function.name for function in functions if function.name})
    labels = {PLT: PLT.object}
    for function in functions:
        if function.name:
            labels[function] = short[function.name]
        elif function != PLT:
            labels[function] = UNKNOWN if function.start is None else hex(function.start)
    return labels
