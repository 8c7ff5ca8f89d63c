"""Arrange a trace's slices so that those of each track nest, since Perfetto drops one that crosses another.

A span may begin in one call and end in the next, and inlined copies may interleave. Each slice goes on the
first of its thread's tracks where it crosses nothing. Few threads need more than their own.
"""

import itertools
import json
import mmap
import re
from collections import defaultdict
from collections.abc import Iterator

FIRST_SPARE_ID = 5_000_000
"""Above any that the kernel gives."""

_LINE = re.compile(
    rb',\{"ph":"X",("pid":\d+,"tid":\d+),"ts":(-?\d+)\.(\d{3})\d*,"dur":(-?\d+)\.(\d{3})[^\n]*\n|([^\n]*\n)'
)
_FIELD_BITS = 64
_FIELD_MASK = (1 << _FIELD_BITS) - 1


def arranged(spool: mmap.mmap) -> Iterator[bytes]:
    """The spool's whole lines. Of slices that start together the longest is first, as viewers expect."""
    slices: defaultdict[bytes, list[int]] = defaultdict(list)
    others = []
    for line in _LINE.finditer(spool, 0, spool.rfind(b"\n") + 1):
        thread, start_us, start_ns, duration_us, duration_ns, other = line.groups()
        if other:
            others.append(other)
        else:
            slices[thread].append(
                _pack(int(start_us + start_ns), int(duration_us + duration_ns), line.start())
            )
    names = _thread_names(others)
    spare_ids = itertools.count(FIRST_SPARE_ID)
    for thread, packed in slices.items():
        packed.sort()
        ids = json.loads(b"{%s}" % thread)
        places = [thread]
        for track, offset in _tracks(packed):
            if track == len(places):
                tid = next(spare_ids)
                places.append(b'"pid":%d,"tid":%d' % (ids["pid"], tid))
                name = f"{names.get((ids['pid'], ids['tid']), 'thread')} {ids['tid']}, overlapping"
                yield b',{"ph":"M",%s,"name":"thread_name","args":{"name":%s}}\n' % (
                    places[track],
                    json.dumps(name).encode(),
                )
            text = spool[offset : spool.find(b"\n", offset) + 1]
            yield text.replace(thread, places[track], 1) if track else text
    yield from others


def _pack(start: int, duration: int, offset: int) -> int:
    """One number, which sorts as the slice should. Millions of tuples would take four times the memory."""
    return (start << _FIELD_BITS | _FIELD_MASK - max(duration, 0)) << _FIELD_BITS | offset


def _tracks(packed: list[int]) -> Iterator[tuple[int, int]]:
    """The track of each of a thread's sorted slices, with its offset in the spool."""
    open_ends: list[list[int]] = []
    for number in packed:
        start = number >> 2 * _FIELD_BITS
        end = start + _FIELD_MASK - (number >> _FIELD_BITS & _FIELD_MASK)
        for track, ends in enumerate(open_ends):  # noqa: B007
            while ends and ends[-1] <= start:
                ends.pop()
            if not ends or end <= ends[-1]:
                ends.append(end)
                break
        else:
            track = len(open_ends)
            open_ends.append([end])
        yield track, number & _FIELD_MASK


def _thread_names(lines: list[bytes]) -> dict[tuple[int, int], str]:
    events = (json.loads(line[1:]) for line in lines)
    return {
        (each["pid"], each["tid"]): each["args"]["name"] for each in events if each["name"] == "thread_name"
    }
