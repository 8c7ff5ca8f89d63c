"""How many of the named functions of real programs can be patched, and how long that takes.

A function counts if a probe fits at its entry, and at every return and indirect tail call of all that it
leads to. `python -m benchmarks.patch_sites FILE...` surveys other files.
"""

import glob
import os
import random
import re
import sys
import time
from collections import Counter

from hwmon.symbols.binary import Binary
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.triggers.patch.planning import (
    CannotPatchError,
    Piece,
    entry_point,
    exits_of,
    piece_at,
    plan_windows,
)
from hwmon.triggers.patch.stubs import Window, aarch64, x86_64

FILES = ("/usr/lib/*-gnu/libc.so.6", "/usr/bin/python3", "/usr/bin/redis-server", "/usr/lib/*/liblammps.so.0")
GOAL = 0.97


def open_binary(path: str) -> Binary:
    return SymbolFiles().open(path, os.path.realpath(path))


def named_functions(binary: Binary) -> dict[int, str]:
    functions = binary.functions([""])
    return {symbol.address: symbol.name for symbol in functions if ".cold" not in symbol.name}


def points_for(binary: Binary, address: int) -> dict[Piece, set[int]]:
    first = piece_at(binary, address)
    points, pieces = {first: {entry_point(binary, address)}}, [first]
    for piece in pieces:
        exits = exits_of(binary, piece)
        points[piece].update(exits.returns, exits.jumps)
        for other in (piece_at(binary, target) for target in exits.leads_to):
            if other not in points:
                points[other] = set()
                pieces.append(other)
    return points


def plan(binary: Binary, address: int) -> dict[Piece, tuple[Window, ...]]:
    needed = points_for(binary, address)
    return {piece: plan_windows(binary, piece, frozenset(points)) for piece, points in needed.items()}


def failures(binary: Binary, functions: dict[int, str]) -> dict[int, str]:
    reasons = {}
    for address in functions:
        try:
            plan(binary, address)
        except CannotPatchError as error:
            reasons[address] = str(error)
    return reasons


def time_patching(path: str, addresses: list[int]) -> tuple[float, float, float]:
    """Seconds for the first function, with the scans of the file; for the others; and to assemble all."""
    binary, times = open_binary(path), [time.process_time()]
    plans = plan(binary, addresses[0])
    times.append(time.process_time())
    for address in addresses[1:]:
        plans |= plan(binary, address)
    times.append(time.process_time())
    windows = [window for windows in plans.values() for window in windows]
    machine = x86_64 if binary.elf.machine == EM_X86_64 else aarch64
    machine.assemble(windows, {window.start: [1] for window in windows}, (), 0, 1 << 26, 1 << 26)
    return times[1] - times[0], times[2] - times[1], time.process_time() - times[2]


def survey(path: str) -> None:
    functions = named_functions(open_binary(path))
    sample = random.Random(0).sample(sorted(functions), min(len(functions), 1100))
    refused = failures(open_binary(path), dict.fromkeys(sample, ""))
    sample = [address for address in sample if address not in refused][:1000]
    scans, planning, assembly = time_patching(path, sample)
    reasons = failures(open_binary(path), functions)
    share = 1 - len(reasons) / len(functions)
    print(f"{os.path.basename(path)}: {share:.2%} of {len(functions):,} functions (goal {GOAL:.0%})")
    print(
        f"  {len(sample):,} take: scans {scans:.2f} s, planning {planning:.2f} s, assembly {assembly:.3f} s"
    )
    kinds = {address: re.sub(r" at 0x\w+", "", reason) for address, reason in reasons.items()}
    for kind, count in Counter(kinds.values()).most_common(5):
        example = next(functions[address] for address in kinds if kinds[address] == kind)
        print(f"  {count:5} {kind} ({example[:40]})")


def main(paths: list[str] | None = None) -> None:
    for path in paths or [path for pattern in FILES for path in glob.glob(pattern)]:
        survey(path)


if __name__ == "__main__":
    main(sys.argv[1:])
