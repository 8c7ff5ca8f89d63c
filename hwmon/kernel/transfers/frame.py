"""Send a thread into the routine of continuation.S, and take it out again from any instruction.

All that the routine needs is in a frame on the thread's stack, so it goes on without a tracer, and a later
hwmon can take the thread out too.
"""

import errno
import struct
from typing import NamedTuple

from hwmon.kernel.arch import arch, continuation
from hwmon.kernel.borrow.task import RED_ZONE
from hwmon.kernel.libc import retry
from hwmon.kernel.ptrace import SystemCall, Tracee
from hwmon.kernel.transfers.rest import DATA_BYTES, Rest

_LABELS = continuation.LABELS
FRAME_BYTES = _LABELS["frame_bytes"]
"""From the frame up to the thread's own stack pointer."""
_STATE = struct.Struct("QQQQqqq")
"""The kept register, the return address, the exit, what was moved before, two results and `first_length`."""
_POLL = struct.Struct("ihhQ")
"""A pollfd, and the events to give up on."""
_CALL = struct.Struct("7Q")
_PAIR = struct.Struct("QQ")
_OWN_CALL_AT = _STATE.size + _POLL.size + _CALL.size + _PAIR.size
_TIMEOUT_AT = _OWN_CALL_AT + _CALL.size
DATA_AT = _TIMEOUT_AT + _PAIR.size
assert DATA_AT + DATA_BYTES + RED_ZONE <= FRAME_BYTES
_NO_RESULT = -1 << 63
_INTERRUPTED = (-errno.EINTR, -512, -513, -514)  # And the three kinds of ERESTART.


class Progress(NamedTuple):
    """`is_over` if the rest has met an error, the end of a file or its timeout."""

    call: SystemCall
    moved: int
    is_over: bool


def contents(
    registers: memoryview, call: SystemCall, rest: Rest, leave_by: int, seconds: float | None
) -> bytes:
    """For a thread that has just returned from `call`. `seconds` is what is left of its timeout."""
    kept, moved = registers[continuation.KEPT_REGISTER], registers[arch.RESULT]
    first_length = rest.first_length if rest.second else _NO_RESULT
    events, give_up_on = rest.readiness or (0, 0)
    descriptor = call.arguments[0] & 0x7FFFFFFF
    parts = (
        _STATE.pack(kept, registers[arch.PC], leave_by, moved, 0, 0, first_length),
        _POLL.pack(descriptor, events, 0, give_up_on),
        _CALL.pack(rest.number, *rest.arguments),
        _PAIR.pack(*rest.second or (0, 0)),
        _CALL.pack(call.number, *call.arguments),
        _PAIR.pack(*divmod(int((seconds or 0) * 1e9), 10**9)),
        rest.data,
    )
    return b"".join(parts)


def enter(tracee: Tracee, routine: int, rest: Rest) -> None:
    """With the frame in place. One request makes the whole change, whenever hwmon may be killed."""
    registers = tracee.registers()
    frame = registers[arch.SP] - FRAME_BYTES
    arch.leave_syscall(registers)
    registers[arch.SP] = frame
    registers[arch.PC] = routine + _LABELS["wait" if rest.readiness else "first_call"]
    if rest.readiness:
        timeout = frame + _TIMEOUT_AT if rest.timeout else 0
        registers[arch.SYSCALL_NUMBER] = continuation.SYS_ppoll
        for register, value in zip(
            arch.SYSCALL_ARGUMENTS, (frame + _STATE.size, 1, timeout, 0, 0, 0), strict=True
        ):
            registers[register] = value
    tracee.store_registers()


def take_out(tracee: Tracee, registers: memoryview, routine: int) -> Progress | None:
    """Give a thread in the routine the registers with which its own call would have returned by now.

    None if it had all but left.
    """
    offset, frame = registers[arch.PC] - routine, registers[arch.SP]
    if continuation.leave(tracee.read, registers, offset):
        retry(tracee.store_registers)
        return None
    data = tracee.read(frame, _TIMEOUT_AT)
    kept, pc, _, moved, first, second, first_length = _STATE.unpack_from(data)
    number, *arguments = _CALL.unpack_from(data, _OWN_CALL_AT)
    latest = registers[arch.RESULT] - (registers[arch.RESULT] >> 63 << 64)
    if offset == _LABELS["first_returned"]:
        first = latest
    elif offset == _LABELS["second_returned"]:
        second = latest
    if offset in (_LABELS["first_returned"], _LABELS["second_returned"]):
        is_over = latest <= 0 and latest not in _INTERRUPTED
    else:
        is_over = offset >= _LABELS["done"] or (offset > _LABELS["first_returned"] and first != first_length)
    moved += max(first, 0) + max(second, 0)
    for register, value in zip(arch.SYSCALL_ARGUMENTS, arguments, strict=True):
        registers[register] = value
    registers[arch.SYSCALL_IN_PROGRESS] = number
    registers[arch.RESULT] = moved
    registers[continuation.KEPT_REGISTER] = kept
    registers[arch.SP] = frame + FRAME_BYTES
    registers[arch.PC] = pc
    continuation.prepare_to_return(registers)
    retry(tracee.store_registers)
    return Progress(SystemCall(number, tuple(arguments), frame + FRAME_BYTES, pc), moved, is_over)
