"""Where output goes: a standard stream, a device or pipe, or a file that is written whole or not at all."""

import contextlib
import errno
import fcntl
import os
import re
import select
import stat
import sys
from collections.abc import Iterable

from hwmon.errors import HwmonError
from hwmon.kernel.machine import mpi_rank
from hwmon.limits import explain_exhaustion
from hwmon.report.style import printable
from hwmon.result import RANK_FILE, Note

STDOUT, STDERR = 1, 2
_FIELD = "%[phr%]"


class Destination:
    """Writing never raises, since the target may still be running: look at `failure` afterwards."""

    def __init__(self, name: str, descriptor: int | None = None) -> None:
        self.name = name
        self.descriptor = descriptor
        self.failure: OSError | None = None
        self.note: Note | None = None

    def name_after(self, pid: int | None) -> None:
        """Fill in %p, once the target's pid is known."""

    def is_empty(self) -> bool:
        return True

    def terminal_size(self) -> os.terminal_size | None:
        if self.descriptor is None or not os.isatty(self.descriptor):
            return None
        columns, lines = os.get_terminal_size(self.descriptor)
        return os.terminal_size((columns or 80, lines or 24))

    def write(self, text: str) -> None:
        if self.failure is None:
            try:
                self._write(text.encode(errors="backslashreplace"))
            except BrokenPipeError:
                self.descriptor = None  # The reader has seen all that it wants.
            except OSError as error:
                self.failure = error

    def open_scratch(self) -> int:
        """A file with no name, on the disk that the output goes to, if there is one."""
        return _nameless(os.path.join(os.environ.get("TMPDIR") or "/tmp", ""))

    def write_all(self, chunks: Iterable[bytes]) -> None:
        """All that it is to hold, which may be more than fits in memory."""
        for chunk in chunks:
            self.write(chunk.decode(errors="replace"))

    def _write(self, data: bytes) -> None:
        if self.descriptor is not None:
            _write_all(self.descriptor, data)


class File(Destination):
    """The first write replaces the file, unless appending. Each later one adds to it."""

    def __init__(self, pattern: str, append: bool) -> None:
        super().__init__(_expand(pattern, None))
        self._pattern: str | None = pattern
        self._append = append

    def name_after(self, pid: int | None) -> None:
        if self._pattern:
            self.name = _expand(self._pattern, pid)
            self._pattern = None

    def open_scratch(self) -> int:
        return _nameless(os.path.realpath(self.name))

    def is_empty(self) -> bool:
        return not (self._append and os.path.isfile(self.name) and os.path.getsize(self.name))

    def write_all(self, chunks: Iterable[bytes]) -> None:
        try:
            _replace(os.path.realpath(self.name), chunks)
        except OSError as error:
            self.failure = error

    def _write(self, data: bytes) -> None:
        path = os.path.realpath(self.name)
        if self._append:
            _add(path, data)
        else:
            _replace(path, [data])
        self._append = True


def standard(descriptor: int) -> Destination:
    # A stream that was closed at start may have lent its number to a counter since.
    name, stream = ("stdout", sys.__stdout__) if descriptor == STDOUT else ("stderr", sys.__stderr__)
    return Destination(name, descriptor if stream else None)


def say(message: str) -> None:
    """Tell the user something on stderr, if there is one."""
    standard(STDERR).write("hwmon: " + "\n".join(map(printable, message.split("\n"))) + "\n")


def open_destination(pattern: str, append: bool) -> Destination:
    """Refuse now what could not be written later. An existing file is not touched yet."""
    destination = _open(pattern, append)
    rank = mpi_rank()
    tells_ranks_apart = {"%r", "%p", "%h"} & set(re.findall(_FIELD, pattern))
    if isinstance(destination, File) and rank and not append and not tells_ranks_apart:
        stem, extension = os.path.splitext(pattern)
        destination = _open(f"{stem}.{rank}{extension}", append)
        destination.note = Note(
            RANK_FILE,
            f"Rank {rank} writes {destination.name}, so as not to overwrite rank 0's file. "
            f"To choose the names, put %r in them, as in {stem}%r{extension}.",
        )
    return destination


def _open(pattern: str, append: bool) -> Destination:
    if pattern == "-":
        return standard(STDOUT)
    path = _expand(pattern, None)
    try:
        if not os.path.exists(path):
            _check_can_create(path)
            return File(pattern, append)
        found = os.stat(path)
        for descriptor in (STDOUT, STDERR):  # Replacing their file would lose the target's output.
            if standard(descriptor).descriptor and os.path.samestat(found, os.fstat(descriptor)):
                return standard(descriptor)
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY)
        if not stat.S_ISREG(found.st_mode) or path.startswith(("/dev/fd/", "/proc/")):
            return Destination(path, descriptor)
        os.close(descriptor)
        if not append:
            _check_can_create(path)
        return File(pattern, append)
    except OSError as error:
        refusal = HwmonError(f"cannot write {pattern}: {error.strerror}. Choose another file.")
        raise explain_exhaustion(error) or refusal from error


def _expand(pattern: str, pid: int | None) -> str:
    fields = {"%p": str(pid or os.getpid()), "%h": os.uname().nodename, "%r": str(mpi_rank() or 0), "%%": "%"}
    return re.sub(_FIELD, lambda match: fields[match[0]], pattern)


def _check_can_create(path: str) -> None:
    if path.endswith("/"):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    with contextlib.suppress(FileNotFoundError):
        os.stat(path)  # fails for a name that is too long, or a loop of links
    descriptor, draft = _create_draft(os.path.realpath(path))
    os.close(descriptor)
    os.unlink(draft)


def _create_draft(path: str) -> tuple[int, str]:
    draft = os.path.join(os.path.dirname(path), f".hwmon-{os.urandom(6).hex()}")
    return os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), draft


def _nameless(beside: str) -> int:
    descriptor, draft = _create_draft(beside)
    os.unlink(draft)
    return descriptor


def _replace(path: str, chunks: Iterable[bytes]) -> None:
    descriptor, draft = _create_draft(path)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(chunks)
            with contextlib.suppress(FileNotFoundError, PermissionError):
                old = os.stat(path)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                os.fchown(descriptor, old.st_uid, old.st_gid)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def _add(path: str, data: bytes) -> None:
    with open(path, "ab", buffering=0) as file:
        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        try:
            _write_all(file.fileno(), data)
        except BaseException:
            file.truncate(size)
            raise


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # The target shares our streams, and may have made them non-blocking.
            select.select([], [descriptor], [])
