"""The files that one measurement has read."""

import os
from collections.abc import Iterable, Sequence

from hwmon.errors import UsageError
from hwmon.kernel import procfs
from hwmon.listener import Listener
from hwmon.symbols.binary import Binary
from hwmon.symbols.cache.directory import CacheDirectory, chosen_directory
from hwmon.symbols.cache.facts import Facts
from hwmon.symbols.elf import reader
from hwmon.symbols.elf.debug_files import DebugFile
from hwmon.symbols.elf.debuginfod import Debuginfod
from hwmon.symbols.elf.reader import Contents, ElfFile, FileContents, Identity
from hwmon.symbols.slow_work import SlowWork

VDSO = "[vdso]"
# Each holds a descriptor. A file that a live process maps stays open through its image.
_MAX_FILES = 256


class SymbolFiles:
    """Parsed files by reader.identity, so that a fork, or another exec of the same program, is cheap."""

    def __init__(self, symbol_files: Sequence[str] = (), listener: Listener | None = None) -> None:
        """`listener` hears of downloads and slow work. The cache on disk is used only with one."""
        self.debuginfod = Debuginfod(listener or Listener())
        self.work = SlowWork(listener)
        self._given = [_open_symbol_file(path) for path in symbol_files]
        self._cache = CacheDirectory(path) if listener and (path := chosen_directory()) else None
        self._binaries: dict[tuple[str, Identity | None], Binary] = {}

    def open(self, source: str, path: str, root: str = "") -> Binary:
        """The file that `source` leads to, and that the user knows as `path`."""
        with reader.reading_a_file():
            key = path, reader.identity(os.stat(source))
        binary = self._binaries.pop(key, None) or self._parse(FileContents(source), path, root)
        self._binaries[key] = binary
        if len(self._binaries) > _MAX_FILES:
            self._save([self._binaries.pop(next(iter(self._binaries)))])
        return binary

    def facts_in_use(self) -> list[Facts]:
        return _facts_in_use(self._binaries.values())

    def save(self) -> None:
        """Put what has been learnt into the cache."""
        self._save(self._binaries.values())

    def _save(self, binaries: Iterable[Binary]) -> None:
        entries = {facts.name: entry for facts in _facts_in_use(binaries) if (entry := facts.new_entry())}
        if entries and self._cache:
            self._cache.write(entries)

    def vdso(self) -> Binary:
        """The kernel gives every 64-bit process the same one, so this reads hwmon's own."""
        if (VDSO, None) not in self._binaries:
            spans = (mapping for mapping in procfs.code_mappings(os.getpid()) if mapping.path == VDSO)
            with open("/proc/self/mem", "rb", buffering=0) as memory:
                image = b"".join(os.pread(memory.fileno(), s.end - s.start, s.start) for s in spans)
            self._binaries[VDSO, None] = self._parse(Contents(image), VDSO, "")
        return self._binaries[VDSO, None]

    def _parse(self, contents: Contents, path: str, root: str) -> Binary:
        return Binary(ElfFile(contents), path, root, self._given, self.work, self.debuginfod, self._cache)


def _facts_in_use(binaries: Iterable[Binary]) -> list[Facts]:
    return [facts for binary in binaries if (facts := binary.facts_in_use)]


def _open_symbol_file(path: str) -> DebugFile:
    advice = "give an unstripped copy of the program or library, or its debug file"
    try:
        elf = ElfFile(FileContents(path))
        if ".symtab" not in elf.sections:
            raise UsageError(f"--symbol-file: {path} has no symbol table; {advice}")
    except reader.DAMAGE as error:
        raise UsageError(f"--symbol-file: {reader.describe_damage(path, error)}; {advice}") from error
    return DebugFile(path, elf)
