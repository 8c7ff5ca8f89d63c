"""perf_event_open(2): attributes, and groups of counters that are read together."""

import errno
import fcntl
import os
import resource
import struct
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

from hwmon.kernel import libc, procfs

SYS_perf_event_open = {"x86_64": 298, "aarch64": 241}.get(libc.MACHINE, -1)

PERF_TYPE_HARDWARE = 0
PERF_TYPE_SOFTWARE = 1
PERF_TYPE_TRACEPOINT = 2
PERF_TYPE_HW_CACHE = 3
PERF_TYPE_RAW = 4
PERF_TYPE_BREAKPOINT = 5

PERF_COUNT_SW_CPU_CLOCK = 0
PERF_COUNT_SW_TASK_CLOCK = 1
PERF_COUNT_SW_PAGE_FAULTS = 2
PERF_COUNT_SW_CONTEXT_SWITCHES = 3
PERF_COUNT_SW_DUMMY = 9

PERF_FORMAT_TOTAL_TIME_ENABLED = 1
PERF_FORMAT_TOTAL_TIME_RUNNING = 2
PERF_FORMAT_ID = 4
PERF_FORMAT_GROUP = 8

PERF_SAMPLE_IP = 1
PERF_SAMPLE_TID = 2
PERF_SAMPLE_TIME = 4
PERF_SAMPLE_ADDR = 8
PERF_SAMPLE_READ = 16
PERF_SAMPLE_CALLCHAIN = 32
PERF_SAMPLE_ID = 64
PERF_SAMPLE_REGS_USER = 1 << 12
PERF_SAMPLE_STACK_USER = 1 << 13

PERF_FLAG_FD_CLOEXEC = 8
PERF_EVENT_IOC_ENABLE = 0x2400
PERF_EVENT_IOC_DISABLE = 0x2401
PERF_EVENT_IOC_REFRESH = 0x2402
PERF_EVENT_IOC_SET_OUTPUT = 0x2405
PERF_EVENT_IOC_ID = 0x80082407
PERF_ATTR_SIZE_VER5 = 112

HW_BREAKPOINT_X = 4

# The one-bit fields of perf_event_attr, each under its name in capitals.
ATTR_DISABLED = 1 << 0
ATTR_INHERIT = 1 << 1
ATTR_PINNED = 1 << 2
ATTR_EXCLUDE_USER = 1 << 4
ATTR_EXCLUDE_KERNEL = 1 << 5
ATTR_EXCLUDE_HV = 1 << 6
ATTR_MMAP = 1 << 8
ATTR_COMM = 1 << 9
ATTR_INHERIT_STAT = 1 << 11
ATTR_ENABLE_ON_EXEC = 1 << 12
ATTR_TASK = 1 << 13
ATTR_WATERMARK = 1 << 14
ATTR_SAMPLE_ID_ALL = 1 << 18
ATTR_EXCLUDE_GUEST = 1 << 20
ATTR_EXCLUDE_CALLCHAIN_KERNEL = 1 << 21
ATTR_MMAP2 = 1 << 23
ATTR_USE_CLOCKID = 1 << 25
ATTR_CONTEXT_SWITCH = 1 << 26

USER_ONLY = ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV
TIMES = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING

GROUP_HEADER_WORDS = 3
"""A group's reading is: member count, time enabled, time running, then each member's value."""
TIME_ENABLED_WORD, TIME_RUNNING_WORD = 1, 2

_ARM_USER_ACCESS = 2
_SPARE_DESCRIPTORS = 64
"""Events leave these free for reading /proc and symbol files."""

_ATTR = struct.Struct("=IIQQQQQIIQQ8xQIi16x")


class Attr(NamedTuple):
    """perf_event_attr. For a breakpoint, `config1` is the address and `config2` the length."""

    type: int
    config: int = 0
    sample_period: int = 0
    sample_type: int = 0
    read_format: int = 0
    flags: int = 0
    wakeup_watermark: int = 0
    bp_type: int = 0
    config1: int = 0
    config2: int = 0
    sample_regs_user: int = 0
    sample_stack_user: int = 0
    clockid: int = 0

    @property
    def is_clock(self) -> bool:
        return self.type == PERF_TYPE_SOFTWARE and self.config <= PERF_COUNT_SW_TASK_CLOCK

    @property
    def is_counted_by_the_kernel(self) -> bool:
        """Whether the kernel counts each occurrence itself, as it does page faults."""
        return self.type in (PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT) and not self.is_clock

    def with_flags(self, flags: int) -> "Attr":
        return self._replace(flags=self.flags | flags)

    def recording_each(self) -> "Attr":
        """A twin of one of the kernel's events, which writes a record of 24 bytes each time."""
        return self._replace(sample_period=1, sample_type=PERF_SAMPLE_IP | PERF_SAMPLE_ADDR)

    def monotonic(self) -> "Attr":
        """On Python's clock. Events that share a group or a ring must share their clock."""
        return self._replace(flags=self.flags | ATTR_USE_CLOCKID, clockid=time.CLOCK_MONOTONIC)

    def timestamped(self) -> "Attr":
        """With the time at the end of each of its records."""
        return self._replace(sample_type=PERF_SAMPLE_TIME).with_flags(ATTR_SAMPLE_ID_ALL).monotonic()

    def pack(self) -> bytes:
        return _ATTR.pack(self.type, PERF_ATTR_SIZE_VER5, *self[1:])


DUMMY = Attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, flags=USER_ONLY)
"""An event that counts nothing, and that anyone may open."""


class OpenError(OSError):
    """perf_event_open failed. It keeps the arguments, so that the refusal can be explained."""

    def __init__(self, error: OSError, attr: Attr, tid: int, cpu: int) -> None:
        super().__init__(error.errno, error.strerror)
        self.attr, self.tid, self.cpu = attr, tid, cpu


def open_event(attr: Attr, tid: int, cpu: int = -1, leader: int = -1) -> int:
    """Open one event on a task (0 is the caller) or, with tid -1, on a CPU."""
    try:
        packed = bytearray(attr.pack())
        fd = libc.syscall(SYS_perf_event_open, packed, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC)
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if fd >= limit - min(_SPARE_DESCRIPTORS, limit // 4):
            os.close(fd)
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return fd
    except OSError as error:
        raise OpenError(error, attr, tid, cpu) from None


def readable_in_process(attr: Attr) -> Attr:
    """On arm64 a CPU counter must be opened for that, and only if the machine allows it."""
    is_core = attr.type not in (PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT)
    if libc.MACHINE == "aarch64" and is_core and procfs.read("/proc/sys/kernel/perf_user_access") == b"1\n":
        return attr._replace(config1=attr.config1 | _ARM_USER_ACCESS)
    return attr


def switch(fd: int, on: bool) -> None:
    """Enable or disable an event. For a group leader, that starts or stops the whole group."""
    fcntl.ioctl(fd, PERF_EVENT_IOC_ENABLE if on else PERF_EVENT_IOC_DISABLE, 0)


def share_ring(fd: int, owner: int) -> None:
    """Send an event's records to the ring of another event of the same task."""
    fcntl.ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, owner)


def event_id(fd: int) -> int:
    return int(struct.unpack("Q", fcntl.ioctl(fd, PERF_EVENT_IOC_ID, bytes(8)))[0])


class Group:
    """Counters that the kernel schedules together. A new group is disabled."""

    def __init__(self, attrs: Sequence[Attr], tid: int, cpu: int = -1, leader_flags: int = 0) -> None:
        self.fds: list[int] = []
        self.evicted = False
        self._layout = struct.Struct(f"{GROUP_HEADER_WORDS + len(attrs)}Q")
        try:
            for attr in attrs:
                member = attr._replace(read_format=TIMES | PERF_FORMAT_GROUP)
                if self.fds:
                    self.fds.append(open_event(member, tid, cpu, self.leader))
                else:
                    self.leader: int = open_event(member.with_flags(ATTR_DISABLED | leader_flags), tid, cpu)
                    self.fds.append(self.leader)
        except OSError:
            self.close()
            raise

    def switch(self, on: bool) -> None:
        switch(self.leader, on)

    def read(self) -> tuple[int, ...]:
        """See GROUP_HEADER_WORDS. Members that joined later, such as breakpoints, are left out."""
        data = os.read(self.leader, self._layout.size + 256)
        if not data:  # A pinned group that lost its counters reads as empty.
            self.evicted = True
            data = bytes(self._layout.size)
        return self._layout.unpack_from(data)

    def close(self) -> None:
        while self.fds:
            os.close(self.fds.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
