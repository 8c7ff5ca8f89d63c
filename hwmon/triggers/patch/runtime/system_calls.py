"""Every system call that a patched process makes for hwmon, on the way in and out. Probes make none."""

import mmap
import socket

from hwmon.kernel.arch import arch
from hwmon.kernel.borrow.task import CALLS_OF_ANY_BORROW
from hwmon.kernel.editor import MAP_CODE, PRIVATE_MEMORY, READ_AND_RUN
from hwmon.kernel.sandbox.calls import ANY, UNMAP, Call

MAP_FIXED = 0x10
MADV_DONTFORK, MADV_DONTDUMP, MADV_WIPEONFORK = 10, 16, 18
CLOSE_RANGE_UNSHARE = 2
PR_GET_TSC = 25
_READ_AND_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_MAPPER_THREAD = 0x914F00
"""The flags of clone in `run_mapper`."""

MAP_BLOCK = Call("mmap", (0, ANY, READ_AND_RUN, PRIVATE_MEMORY, -1, 0))
MAP_PRIVATE_PART = Call("mmap", (ANY, ANY, _READ_AND_WRITE, PRIVATE_MEMORY | MAP_FIXED, -1, 0))
WIPE_ON_FORK = Call("madvise", (ANY, ANY, MADV_WIPEONFORK))

# These three are of the functions in source/mapper.h.
OF_START_CLOCK = (Call("prctl", (PR_GET_TSC, ANY, 0, 0, 0)),) if arch.CLOCK_CAN_BE_FORBIDDEN else ()
OF_LEND_SOCKET = (
    Call("socket", (socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_CLOEXEC, 0)),
    Call("close"),
)
OF_THE_MAPPER = (
    *OF_LEND_SOCKET,
    Call("clone", (_MAPPER_THREAD,)),
    Call("close_range", (0, 0xFFFFFFFF, CLOSE_RANGE_UNSHARE)),
    Call("connect"),
    Call("recvmsg", (ANY, ANY, 0)),
    Call("sendto", (ANY, ANY, 8, socket.MSG_NOSIGNAL, 0, 0)),
    *(
        Call("mmap", (ANY, ANY, protection, flags, ANY, 0))
        for protection in (mmap.PROT_READ, _READ_AND_WRITE)
        for flags in (mmap.MAP_SHARED, mmap.MAP_SHARED | MAP_FIXED)
    ),
    *(Call("madvise", (ANY, ANY, advice)) for advice in (MADV_DONTFORK, MADV_DONTDUMP)),
    UNMAP,
    Call("exit", (0,)),
)

ALL = (
    *CALLS_OF_ANY_BORROW,
    MAP_CODE,
    MAP_BLOCK,
    MAP_PRIVATE_PART,
    WIPE_ON_FORK,
    *OF_START_CLOCK,
    *OF_THE_MAPPER,
)
