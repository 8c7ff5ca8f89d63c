"""Run a program with stubs in it, whose probes count, or with every instruction counted by the CPU's trap."""

import contextlib
import os
import struct
import subprocess
import tempfile
from typing import NamedTuple
from unittest import mock

from hwmon.triggers.patch.planning import CannotPatchError, entry_point, exits_of, plan_windows
from hwmon.triggers.patch.planning.pieces import Piece, layout_of
from hwmon.triggers.patch.stubs import machine
from tests.support import DEADLINE

_RECORD = struct.Struct("<III4x")


class Record(NamedTuple):
    """The last two are sums of the low 12 bits of addresses."""

    runs: int
    destinations: int
    returns_to: int


class Outcome(NamedTuple):
    status: int
    stdout: bytes
    records: bytes

    def at(self, address):
        return Record(*_RECORD.unpack_from(self.records, address * _RECORD.size))


def pieces_of(binary):
    layout = layout_of(binary)
    return list(map(Piece, layout.starts, layout.ends))


class Patch:
    """Each point's probe has the point's address for its number."""

    def __init__(self, binary):
        self.binary = binary
        self.windows, self.points, self.returns, self.jumps = [], set(), set(), set()

    def add(self, piece, points):
        exits = exits_of(self.binary, piece)
        self.windows += plan_windows(self.binary, piece, frozenset(points))
        self.points.update(points)
        self.returns.update(points & set(exits.returns))
        self.jumps.update(points & set(exits.jumps))

    def add_everything(self, extra=lambda piece: ()):
        """The entry and the exits of every piece that allows it."""
        for piece in pieces_of(self.binary):
            with contextlib.suppress(CannotPatchError):
                exits = exits_of(self.binary, piece)
                self.add(piece, {entry_point(self.binary, piece.start), *exits.returns, *exits.jumps})
                self.try_more(piece, extra(piece))
        return self

    def try_more(self, piece, candidates):
        for point in candidates:
            points = {point, *(p for p in self.points if piece.start <= p < piece.end)}
            with contextlib.suppress(CannotPatchError):
                plan_windows(self.binary, piece, frozenset(points))
                self.windows = [window for window in self.windows if window.piece != piece.start]
                self.add(piece, points)

    def write(self, pid, bias, room, entry, share):
        probes = {point: [point] for point in self.points}
        with mock.patch.object(machine, "with_steps", lambda number, *_: number):  # These need all 32 bits.
            stubs = machine.assemble(self.windows, probes, self.jumps, bias, room + 8, room)
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), struct.pack("Q", entry) + stubs.code, room)
            for address, original, new in stubs.jumps[: round(share * len(stubs.jumps))]:
                assert os.pread(memory.fileno(), len(new), address) == original
                os.pwrite(memory.fileno(), new, address)


def run(command, binary, patch=None, *, share=1.0, stepping=False, preload=None):
    """`share` is how many of the jumps are written, as if hwmon were killed on the way."""
    with tempfile.NamedTemporaryFile() as counts:
        counts.truncate(pieces_of(binary)[-1].end * _RECORD.size)
        is_program = os.path.samefile(binary.path, command[0])
        settings = {"HOST_COUNTS": counts.name, "HOST_FILE": "" if is_program else binary.name}
        environment = {**os.environ, **settings, "LD_PRELOAD": str(preload or "")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, bufsize=0, **pipes) as process:
            try:
                _, *numbers = process.stdout.readline().split()
                if patch:
                    patch.write(process.pid, *map(int, numbers), share)
                stdout, _ = process.communicate(b"s" if stepping else b"g", timeout=10 * DEADLINE)
            finally:
                process.kill()
        return Outcome(process.returncode, stdout, counts.read())
