"""The file of --trace: Chrome trace JSON with one event on each line, so that ranks merge as a stream."""

import contextlib
import itertools
import json
import mmap
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from hwmon.errors import HwmonError, UsageError
from hwmon.report.destination import Destination
from hwmon.report.trace_tracks import FIRST_SPARE_ID, arranged

_HEAD = '{"displayTimeUnit":"ns","otherData":{"hwmon":1,"start_unix_ns":%d},"traceEvents":[\n'
_HEAD_PATTERN = re.escape(_HEAD).replace("%d", r"(\d{1,20})").encode()
_EVENT = rb',?\{"ph":"(\w)",("s":"g",)?"pid":(\d+),"tid":(\d+),(?:"ts":(-?[\d.]+),)?(.*\}\n)'
_END = b"]}\n"
_ESCAPE = re.compile(rb'(?P<non_ascii>(?:\\u(?!00[0-9])[0-9a-f]{4})+)|(?P<last_backslash>\\\\(?="))|\\.')
_LINES_AT_A_TIME = 4096


class Spool:
    """A nameless file beside the trace. The guardian fills it, and an old trace survives until the end."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.began = time.monotonic_ns()
        self._began_unix = time.time_ns()
        try:
            self._file = open(destination.open_scratch(), "rb")  # noqa: SIM115
        except OSError as error:
            raise HwmonError(f"cannot write {destination.name}: {error.strerror}.") from None
        self.descriptor = self._file.fileno()

    def save(self, pid: int | None) -> None:
        self.destination.name_after(pid)
        with self._file:
            self.destination.write_all(_framed(self._began_unix, self._lines()))

    def _lines(self) -> Iterator[bytes]:
        if os.fstat(self.descriptor).st_size:
            yield from arranged(mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ))


def merge_traces(paths: Sequence[str], destination: Destination) -> None:
    """Times are aligned by the hosts' clocks. An id that an earlier file has used is replaced."""
    starts = []
    for path in paths:
        with _opened(path) as file:
            starts.append(_start_of(path, file))
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise UsageError("a trace is named twice, and its calls would be too.")
    used: set[int] = set()
    spare = itertools.count(FIRST_SPARE_ID)
    files = zip(paths, starts, strict=True)
    lines = (line for path, start in files for line in _moved(path, start - min(starts), used, spare))
    destination.write_all(_framed(min(starts), lines))


def _framed(start_unix_ns: int, lines: Iterable[bytes]) -> Iterator[bytes]:
    """Each of the lines begins with a comma."""
    lines = iter(lines)
    yield (_HEAD % start_unix_ns).encode() + _spelled_for_perfetto(next(lines, b"")[1:])
    while chunk := b"".join(itertools.islice(lines, _LINES_AT_A_TIME)):
        yield _spelled_for_perfetto(chunk)
    yield _END


def _spelled_for_perfetto(lines: bytes) -> bytes:
    """The same JSON, without two spellings that the parser of Perfetto 52 gets wrong.

    It shows the escape of a letter that is not ASCII instead of the letter. And it takes any quote after a
    backslash for an escaped one, so a single name that ends in a backslash has it refuse the whole file.
    """
    return _ESCAPE.sub(_respelled, lines) if b"\\" in lines else lines


def _respelled(escape: re.Match[bytes]) -> bytes:
    if escape["non_ascii"]:
        letters: str = json.loads(b'"%s"' % escape[0])
        return letters.encode(errors="backslashreplace")  # Half of a surrogate pair stays an escape.
    return rb"\u005c" if escape["last_backslash"] else escape[0]


@contextlib.contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None


def _start_of(path: str, file: BinaryIO) -> int:
    if head := re.fullmatch(_HEAD_PATTERN, file.readline(2 * len(_HEAD))):
        return int(head[1])
    raise UsageError(f"{path} is not a trace of hwmon's. With --trace, --report merges what --trace wrote.")


def _moved(path: str, later_ns: int, used: set[int], spare: Iterator[int]) -> Iterator[bytes]:
    ids = {b"0": 0}
    event = re.compile(_EVENT)

    def own(number: bytes) -> int:
        if number not in ids:
            ids[number] = int(number)
            while ids[number] in used:
                ids[number] = next(spare)
            used.add(ids[number])
        return ids[number]

    with _opened(path) as file:
        _start_of(path, file)
        for line in file:
            if line == _END:
                return
            if not (match := event.fullmatch(line)):
                break
            phase, scope, pid, tid, start, rest = match.groups(b"")
            try:
                start = b'"ts":%.3f,' % (json.loads(start) + later_ns / 1000) if start else b""
            except ValueError:
                break
            yield b',{"ph":"%s",%s"pid":%d,"tid":%d,%s%s' % (phase, scope, own(pid), own(tid), start, rest)
    raise UsageError(f"cannot read {path}: it is cut short or damaged.")
