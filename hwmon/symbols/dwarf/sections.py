"""The bytes of a file's debug sections, read and unpacked when first needed."""

from hwmon.symbols.elf.compression import debug_section, is_packed, unpack_section
from hwmon.symbols.elf.reader import Contents, ElfFile


class DebugSections:
    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        self._sections: dict[str, bytes] = {}
        self._windows: dict[str, tuple[Contents, int, int]] = {}

    def section(self, name: str) -> bytes:
        """All of a section, such as str for .debug_str. Empty if it is missing."""
        if name not in self._sections:
            self._sections[name] = unpack_section(self._elf, debug_section(self._elf, name))
        return self._sections[name]

    @property
    def is_compressed(self) -> bool:
        section = debug_section(self._elf, "info")
        return section is not None and is_packed(self._elf, section)

    def read(self, name: str, offset: int, size: int) -> bytes:
        """Part of a section that is too large to keep in memory, cut short at its end."""
        contents, start, length = self._window(name)
        return contents.read(start + offset, min(size, length - offset))

    def _window(self, name: str) -> tuple[Contents, int, int]:
        if name not in self._windows:
            section = debug_section(self._elf, name)
            if section and not is_packed(self._elf, section):
                self._windows[name] = self._elf.contents, section.offset, section.size
            else:
                self._windows[name] = Contents(self.section(name)), 0, len(self.section(name))
        return self._windows[name]
