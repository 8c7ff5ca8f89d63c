"""What is unpacked in bulk is laid out as the runtime has it, and can be read at any time."""

import struct
from types import SimpleNamespace

from hwmon.counting.calls.waiting import Waiting
from hwmon.counting.tally import Tallies
from hwmon.kernel import libc
from hwmon.kernel.built.runtime_types import (
    C,
    CBucket,
    CHistogram,
    CNode,
    CRecord,
    CSlowCall,
    CThread,
    CVisit,
    CWaiting,
)
from hwmon.triggers.patch.counts.sums import Sums
from hwmon.triggers.patch.runtime import thread_memory
from hwmon.triggers.patch.runtime.layout import pack, size_of, view


def test_a_node():
    node = pack(
        CNode,
        parent=1,
        region=2,
        next_in_bucket=3,
        previous=4,
        unlisted_ns=8,
        waiting=[9, 10, 11, 12],
        calls=5,
        sums=[6, (1 << 64) - 7],
    )
    assert struct.unpack_from(f"{thread_memory._NODE_START}2q", node) == (
        1,
        2,
        3,
        4,
        8,
        9,
        10,
        11,
        12,
        5,
        6,
        -7,
    )


def test_a_histogram_and_its_buckets():
    octaves = range(3, 3 + C.OCTAVES)
    histogram = pack(CHistogram, lowest=1, highest=2, octaves=list(octaves))
    assert thread_memory._HISTOGRAM.unpack(histogram) == (1, 2, *octaves)
    assert struct.unpack("2Q", pack(CBucket, calls=1, latest=2)) == (1, 2)


def test_a_slow_call():
    call = pack(CSlowCall, start=1, inner_count=2, waiting=[3, 4, 5, 6], cost=[7, 8])
    assert thread_memory._SLOW_CALL.unpack(call)[:8] == (1, 2, 3, 4, 5, 6, 7, 8)
    assert pack(CWaiting, **Waiting(1, 2, 3, 4)._asdict()) == struct.pack("4Q", 1, 2, 3, 4)


def test_a_visit_and_the_stretches():
    assert thread_memory._VISIT.unpack(pack(CVisit, region=1, node=2, start=3, end=4)) == (1, 2, 3, 4)
    thread = pack(CThread, stretches=[{"node": 1, "end": 2}])
    assert struct.unpack_from("2Q", thread, thread_memory._STRETCHES_AT) == (1, 2)


def test_a_record_that_is_read_in_the_middle_of_its_first_call_loses_nothing():
    """The runtime adds the times before it has the histogram that shows a call to have a cost."""
    memory, tallies = bytearray(size_of(CRecord)), Tallies({})
    record = view(libc.address_of(memory), CRecord)
    sums = Sums(None, SimpleNamespace(width=2, to_words=lambda columns: (0, columns[1])), tallies)
    record.sums[0:2] = [50, 40]
    sums._deliver_record("f", 1, record)
    record.calls = record.histograms[C.ON_CPU] = 1
    sums._deliver_record("f", 1, record)
    assert (tallies["f"].calls, tallies["f"].sums()) == (1, (50, (0, 40)))
