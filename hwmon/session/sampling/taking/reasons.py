"""Why a thread sleeps, from the system call that it is in."""

from collections.abc import Sequence

from hwmon.kernel import procfs
from hwmon.kernel.libc import MACHINE

FUTEX = "futex"
"""A wait that only the names of its callers can tell to be for a lock or for a condition."""
_NO_CALL = -1

# Each call's number on x86-64, and on arm64 if it exists there.
_CALLS: dict[str, dict[str, tuple[int, int | None]]] = {
    "io": {
        "read": (0, 63),
        "write": (1, 64),
        "pread64": (17, 67),
        "pwrite64": (18, 68),
        "readv": (19, 65),
        "writev": (20, 66),
        "preadv": (295, 69),
        "pwritev": (296, 70),
        "preadv2": (327, 286),
        "pwritev2": (328, 287),
        "open": (2, None),
        "openat": (257, 56),
        "openat2": (437, 437),
        "close": (3, 57),
        "stat": (4, None),
        "fstat": (5, 80),
        "newfstatat": (262, 79),
        "statx": (332, 291),
        "getdents64": (217, 61),
        "fsync": (74, 82),
        "fdatasync": (75, 83),
        "sync": (162, 81),
        "syncfs": (306, 267),
        "sync_file_range": (277, 84),
        "msync": (26, 227),
        "ftruncate": (77, 46),
        "fallocate": (285, 47),
        "rename": (82, None),
        "renameat": (264, 38),
        "renameat2": (316, 276),
        "unlink": (87, None),
        "unlinkat": (263, 35),
        "mkdir": (83, None),
        "mkdirat": (258, 34),
        "sendfile": (40, 71),
        "splice": (275, 76),
        "tee": (276, 77),
        "vmsplice": (278, 75),
        "copy_file_range": (326, 285),
        "ioctl": (16, 29),
        "connect": (42, 203),
        "accept": (43, 202),
        "accept4": (288, 242),
        "sendto": (44, 206),
        "recvfrom": (45, 207),
        "sendmsg": (46, 211),
        "recvmsg": (47, 212),
        "sendmmsg": (307, 269),
        "recvmmsg": (299, 243),
        "msgsnd": (69, 189),
        "msgrcv": (70, 188),
        "mq_timedsend": (242, 182),
        "mq_timedreceive": (243, 183),
        "io_getevents": (208, 4),
        "io_submit": (209, 2),
        "io_uring_enter": (426, 426),
    },
    "poll": {
        "poll": (7, None),
        "ppoll": (271, 73),
        "select": (23, None),
        "pselect6": (270, 72),
        "epoll_wait": (232, None),
        "epoll_pwait": (281, 22),
        "epoll_pwait2": (441, 441),
    },
    "sleep": {
        "nanosleep": (35, 101),
        "clock_nanosleep": (230, 115),
        "pause": (34, None),
        "rt_sigsuspend": (130, 133),
        "rt_sigtimedwait": (128, 137),
    },
    "lock": {"flock": (73, 32), "fcntl": (72, 25), "semop": (65, 193), "semtimedop": (220, 192)},
    "condition": {
        "wait4": (61, 260),
        "waitid": (247, 95),
        "vfork": (58, None),
        "clone": (56, 220),
        "clone3": (435, 435),
    },
    FUTEX: {"futex": (202, 98), "futex_waitv": (449, 449), "futex_wait": (455, 455)},
}
CALLS = {
    number: (name, reason)
    for reason, calls in _CALLS.items()
    for name, numbers in calls.items()
    if (number := numbers[MACHINE == "aarch64"]) is not None
}
_DESCRIPTOR_COUNT = {"poll": 1, "ppoll": 1, "select": 0, "pselect6": 0}
"""Which argument of each call has its number of descriptors. A poll of none is a sleep."""
OPERATION_BITS = 127
_PRIORITY_LOCKS = (6, 13)


def is_stopped(tid: int, number: int) -> bool:
    """Whether a thread that /proc shows in that system call, or in none, was stopped and does not sleep."""
    return number < 0 and procfs.stat(tid)[:1] in ([b"T"], [b"t"])


def reason_for(number: int, arguments: Sequence[int]) -> str:
    """A field of `WallSplit`, or FUTEX. Outside any call, a thread sleeps in a page fault."""
    if number == _NO_CALL:
        return "io"
    name, reason = CALLS.get(number, ("", "other"))
    if name in _DESCRIPTOR_COUNT and not arguments[_DESCRIPTOR_COUNT[name]] & 0xFFFFFFFF:
        return "sleep"
    if name == "futex" and arguments[1] & OPERATION_BITS in _PRIORITY_LOCKS:
        return "lock"
    return reason
