"""Valgrind's log of one program. It is verbose, since only then does it tell of the program's requests."""

import contextlib
import mmap
import os
import re
from pathlib import Path

STOP = "CALLGRIND_STOP_INSTRUMENTATION"
_REQUESTS = {
    b"  Zeroing costs...": "CALLGRIND_ZERO_STATS",
    b"client request: code 43540002,": "CALLGRIND_TOGGLE_COLLECT",
    b": instrumentation switched OFF": STOP,
}
"""The requests that lose counts. A dump loses none, and a start does nothing unless there was a stop."""
_CHATTER = re.compile(rb"^(?:--\d+-- (?!WARNING)|0x\w+: |client request: ).*\n", re.MULTILINE)
_PREFIX = re.compile(r"^(==|--|\*\*)\d+\1 ?", re.MULTILINE)
_CHUNK = _MOST_KEPT = 1 << 20


class ValgrindLog:
    """`requests` names what the program has asked of callgrind, as far as that has lost counts."""

    def __init__(self, path: Path) -> None:
        self.requests: set[str] = set()
        self._path = path
        self._kept = b""
        self._position = 0

    @property
    def messages(self) -> str:
        return _PREFIX.sub("", self._kept.decode(errors="replace"))

    def read_on(self) -> None:
        """Take in the whole lines that are new. The command may have removed the file."""
        with contextlib.suppress(FileNotFoundError), open(self._path, "r+b") as file:
            size = os.fstat(file.fileno()).st_size
            while self._position < size:
                chunk = os.pread(file.fileno(), _CHUNK, self._position)
                lines = chunk[: chunk.rfind(b"\n") + 1]
                if not lines and len(chunk) < _CHUNK:
                    break
                self._position += len(lines or chunk)
                self.requests.update(name for sign, name in _REQUESTS.items() if sign in lines)
                if len(self._kept) < _MOST_KEPT:
                    self._kept += _CHATTER.sub(b"", lines)
            self._free_disk_space(file.fileno())

    def _free_disk_space(self, descriptor: int) -> None:
        """An allocator that tells memcheck of each block makes a line for each, which could fill the disk."""
        if size := self._position - self._position % _CHUNK:
            with contextlib.suppress(OSError, ValueError), mmap.mmap(descriptor, size) as pages:
                pages.madvise(mmap.MADV_REMOVE)
