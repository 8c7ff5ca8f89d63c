"""What /proc says about a task. Where the task is gone, the answer is empty."""

import errno
import functools
import operator
import os
import re
import struct
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from hwmon.errors import CannotMeasureError

AT_BASE = 7
AT_ENTRY = 9
AT_HWCAP = 16
AT_RANDOM = 25
AT_EXECFN = 31
CAP_IPC_LOCK, CAP_SYS_PTRACE, CAP_SYS_ADMIN = 14, 19, 21
STAT_PARENT, STAT_NICE, STAT_START_TIME = 1, 16, 19
"""Positions in what `stat` returns."""
DELETED = " (deleted)"
_START = operator.attrgetter("start")
_LINEAGE = re.compile(rb"\nTgid:\t(\d+).*?\nPPid:\t(\d+)\nTracerPid:\t(\d+)", re.DOTALL)
_EXECUTABLE = re.compile(rb"\n([^ ]+ ..x.*)")


class Mapping(NamedTuple):
    """`permissions` reads as in "r-xp". `path` is empty for anonymous memory, or a name such as [vdso]."""

    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str

    def offset_of(self, address: int) -> int:
        return self.offset + address - self.start


class Lineage(NamedTuple):
    pid: int
    ppid: int
    tracer: int


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def require_own_namespace() -> None:
    """In another PID namespace's /proc, our target's number is a bystander's."""
    fields = own_status()
    if not fields or len(fields.get("NSpid", "").split()) > 1:
        cause = "belongs to another PID namespace" if os.path.exists("/proc/1") else "is not mounted"
        raise CannotMeasureError(
            f"/proc {cause}, so hwmon cannot tell which process is which. "
            "Mount this namespace's own: mount -t proc proc /proc, or give unshare --mount-proc."
        )


def processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdecimal()}


def tasks(pid: int) -> list[int]:
    """In order of birth, which is not that of the ids once they have wrapped round."""
    while True:
        expected = int(status(pid).get("Threads", 0))
        try:
            found = os.listdir(f"/proc/{pid}/task")
        except (FileNotFoundError, ProcessLookupError):
            return []
        if len(found) >= expected:  # A thread that exits meanwhile makes proc_task_readdir skip others.
            return list(map(int, found))


def _read_status(tid: int) -> bytes:
    # No threads: the task was released as we read. After an exec, its id is now another's.
    while b"\nThreads:\t0\n" in (text := read(f"/proc/{tid}/status")):
        pass
    return text


def _fields(text: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in text.decode(errors="replace").split("\n"))
    return {key.strip(): value.strip() for key, _, value in lines if key}


def status(tid: int) -> dict[str, str]:
    return _fields(_read_status(tid))


class StatusFile:
    """A task's status, which can be read again without a new descriptor."""

    def __init__(self, tid: int) -> None:
        try:
            self._fd = os.open(f"/proc/{tid}/status", os.O_RDONLY)
        except FileNotFoundError:
            raise ProcessLookupError from None

    def read(self) -> dict[str, str]:
        return _fields(os.pread(self._fd, 1 << 16, 0))

    def pick(self, names: Sequence[str]) -> dict[str, str]:
        """Only these fields, which takes a fraction of the time."""
        text = os.pread(self._fd, 1 << 16, 0).decode(errors="replace")
        return {name: text.partition(f"\n{name}:\t")[2].partition("\n")[0] or "0" for name in names}

    def close(self) -> None:
        os.close(self._fd)


@functools.cache
def own_status() -> dict[str, str]:
    """For the fields that neither change nor differ in a fork."""
    return _fields(read("/proc/self/status"))


def has_capability(number: int) -> bool:
    return bool(int(own_status().get("CapEff", "0"), 16) >> number & 1)


def has_capability_over_machine(tid: int, number: int) -> bool:
    """Whether the task has the capability in the first user namespace. Root in any other has none."""
    is_in_first_namespace = (read(f"/proc/{tid}/uid_map") or b"4294967295").rstrip().endswith(b"4294967295")
    return is_in_first_namespace and bool(int(status(tid).get("CapEff", "0"), 16) >> number & 1)


def context_switches(tid: int) -> int | None:
    """How often the task has left a CPU, willingly or not. None if it is gone."""
    counts = [
        int(part.split(None, 1)[0]) for part in _read_status(tid).split(b"voluntary_ctxt_switches:\t")[1:]
    ]
    return sum(counts) if counts else None


def queue_ratio(tid: int) -> float:
    """How long the task has waited for a CPU, over how long it has had one. 0 if the kernel does not say."""
    fields = read(f"/proc/{tid}/task/{tid}/schedstat").split()
    return int(fields[1]) / max(int(fields[0]), 1) if fields else 0


def queued_ns(tid: int) -> int | None:
    """How long the task has waited for a CPU in all. None if it is gone, or the kernel does not say."""
    fields = read(f"/proc/{tid}/task/{tid}/schedstat").split()
    return int(fields[1]) if fields else None


def peak_memory(tid: int) -> int:
    """The most bytes that its process has had resident. 0 if it is gone."""
    return 1024 * int(status(tid).get("VmHWM", "0").split()[0])


def scheduling(tid: int) -> dict[str, str]:
    """The scheduler's figures. Not every kernel shows them."""
    return _fields(read(f"/proc/{tid}/task/{tid}/sched"))


def stat(tid: int) -> list[bytes]:
    """The fields after the name: the state is the first, which proc(5) numbers 3."""
    return read(f"/proc/{tid}/task/{tid}/stat").rpartition(b")")[2].split()


def soft_limit(tid: int, name: str) -> int:
    """By its name in /proc/PID/limits, such as "stack size". 0 if there is none, or it is hidden from us.

    `resource.prlimit` is missing from a Python that was built for an old C library, as conda's are.
    """
    found = re.search(rb"^Max %b +(\d+)" % name.encode(), read(f"/proc/{tid}/limits"), re.MULTILINE)
    return int(found[1]) if found else 0


def system_call(tid: int) -> list[int]:
    """The number, six arguments, stack pointer and address of the call that the task is blocked in."""
    words = read(f"/proc/{tid}/syscall").split()
    return [int(word, 0) for word in words] if len(words) == 9 else []


def lineage(tid: int) -> Lineage:
    """Quicker than `status`, since a new task waits for it."""
    found = _LINEAGE.search(_read_status(tid))
    return Lineage(*map(int, found.groups())) if found else Lineage(0, 0, 0)


def is_dead(tid: int) -> bool:
    return status(tid).get("State", "X")[0] in "ZX"


def has_exited(pid: int) -> bool:
    """A process outlives its leader for as long as it has another thread."""
    fields = status(pid)
    return fields.get("State", "X")[0] in "ZX" and int(fields.get("Threads", 0)) <= 1


def ids(tid: int, field: str) -> set[int]:
    """The real, effective, saved and file-system ids of "Uid" or "Gid"."""
    return set(map(int, status(tid).get(field, "").split()))


def comm(tid: int) -> str:
    return read(f"/proc/{tid}/comm").decode(errors="replace").removesuffix("\n")


def executable(tid: int) -> str:
    try:
        return os.readlink(f"/proc/{tid}/exe")
    except OSError:
        return ""


def command_line(pid: int) -> tuple[str, ...]:
    """A leader that has exited shows none, but its threads still do."""
    shown = (read(f"/proc/{tid}/cmdline") for tid in tasks(pid))
    return tuple(map(os.fsdecode, next(filter(None, shown), b"").split(b"\0")[:-1]))


def environment(pid: int) -> list[bytes]:
    """As the program received it, whatever it has changed since."""
    return read(f"/proc/{pid}/environ").split(b"\0")[:-1]


def auxiliary_vector(tid: int) -> dict[int, int]:
    return dict(struct.iter_unpack("QQ", read(f"/proc/{tid}/auxv")))


class Maps:
    """A task's memory map at one time."""

    def __init__(self, tid: int) -> None:
        self._text = read(f"/proc/{tid}/maps")

    def everything(self) -> list[Mapping]:
        return list(map(_mapping, self._text.split(b"\n")[:-1]))

    def code(self) -> list[Mapping]:
        return list(map(_mapping, _EXECUTABLE.findall(b"\n" + self._text)))


def mappings(tid: int) -> list[Mapping]:
    return Maps(tid).everything()


def pages_in_use(tid: int, mapping: Mapping) -> bytes:
    """A byte for each page, which is 0 unless the page is in memory or in swap."""
    page = os.sysconf("SC_PAGESIZE")
    with open(f"/proc/{tid}/pagemap", "rb", buffering=0) as file:
        entries = os.pread(
            file.fileno(), (mapping.end - mapping.start) // page * 8, mapping.start // page * 8
        )
    return entries[7::8].translate(bytes(byte & 0xC0 for byte in range(256)))


def code_mappings(tid: int) -> list[Mapping]:
    return Maps(tid).code()


@functools.lru_cache(maxsize=1 << 13)
def _mapping(line: bytes) -> Mapping:
    """Cached, since few lines change from one look at a process to the next."""
    span, permissions, offset, _device, inode, *name = line.split(maxsplit=5)
    start, end = (int(bound, 16) for bound in span.split(b"-"))
    path = os.fsdecode(b"".join(name)).replace("\\012", "\n").removesuffix(DELETED)
    return Mapping(start, end, permissions.decode(), int(offset, 16), int(inode), path)


def mapping_at(in_order: Sequence[Mapping], address: int) -> Mapping | None:
    index = bisect_right(in_order, address, key=_START) - 1
    return in_order[index] if index >= 0 and address < in_order[index].end else None


def yama_scope() -> int:
    return int(read("/proc/sys/kernel/yama/ptrace_scope") or 0)


class Memory:
    """A tracee's address space. The descriptor goes on working if the process stops being dumpable."""

    def __init__(self, tid: int, access: int = os.O_RDONLY) -> None:
        require_own_namespace()
        try:
            self._fd = os.open(f"/proc/{tid}/mem", access)
        except FileNotFoundError:
            raise ProcessLookupError from None

    def read(self, address: int, size: int) -> bytes:
        """Short, or empty, where nothing is mapped."""
        try:
            return os.pread(self._fd, size, address) if 0 <= address < 1 << 62 else b""
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return b""

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)
