"""hwmon's reading of seccomp filters, against the kernel's, on random filters."""

import contextlib
import errno
import os
import random

import pytest

from hwmon.kernel import libc
from hwmon.kernel.arch import arch
from hwmon.kernel.sandbox import bpf, own_filters
from hwmon.kernel.sandbox.calls import ANY, Call

ALLOW, FAIL = bpf.SECCOMP_RET_ALLOW, own_filters.SECCOMP_RET_ERRNO | errno.EPERM
VALUES = (0, 1, 2, 5, 31, 33, 0x80000000, 0xFFFFFFFF, 1 << 32, (1 << 64) - 1, ALLOW)
BODY = 24


def instruction(code, constant=0, if_true=0, if_false=0):
    return bpf.INSTRUCTION.pack(code, if_true, if_false, constant)


def random_instruction(chance, left):
    """`left` instructions follow it."""
    constant, source = chance.choice(VALUES) & 0xFFFFFFFF, chance.choice((0, bpf.BPF_X))
    operation = chance.choice((0x00, 0x10, 0x20, 0x30, 0x40, 0x50, 0x60, 0x70, 0xA0))
    valid = {0x30: constant or 3, 0x60: constant % 32, 0x70: constant % 32}.get(operation, constant)
    test = bpf.BPF_JMP | chance.choice((0x10, 0x20, 0x30, 0x40)) | source
    return chance.choice(
        [
            *[instruction(bpf.BPF_LD | bpf.BPF_ABS, 4 * chance.choice((0, 1, *range(4, 16))))] * 3,
            instruction(chance.choice((bpf.BPF_LD, bpf.BPF_LDX)) | chance.choice((0, bpf.BPF_LEN)), constant),
            instruction(chance.choice((bpf.BPF_LD, bpf.BPF_LDX)) | bpf.BPF_MEM, 3),
            instruction(chance.choice((bpf.BPF_ST, bpf.BPF_STX)), 3),
            *[instruction(bpf.BPF_ALU | operation | source, valid)] * 2,
            instruction(bpf.BPF_ALU | bpf.BPF_NEG),
            instruction(bpf.BPF_MISC | chance.choice((0, bpf.BPF_TXA))),
            instruction(bpf.BPF_JMP, chance.randrange(min(left, 3))),
            *[instruction(test, constant, chance.randrange(left), chance.randrange(min(left, 2)))] * 2,
        ]
    )


def random_filter(chance):
    """It judges getpid alone."""
    head = instruction(bpf.BPF_LD | bpf.BPF_ABS) + instruction(bpf.BPF_JMP | 0x10, arch.SYS_getpid, 1)
    head += instruction(bpf.BPF_RET, ALLOW) + instruction(bpf.BPF_ST, 3)
    ends = [instruction(bpf.BPF_RET, chance.choice((ALLOW, ALLOW, FAIL))) for _ in range(6)]
    body = (random_instruction(chance, BODY - at - 1 + len(ends)) for at in range(BODY))
    return b"".join((head, *body, *ends))


def kernel_allows(program, arguments):
    if (child := os.fork()) == 0:
        status = 2
        with contextlib.suppress(OSError):
            code = bytearray(program)
            head = bytearray(own_filters.FILTER_HEAD.pack(len(code) // 8, libc.address_of(code)))
            libc.syscall(arch.SYS_prctl, own_filters.PR_SET_DUMPABLE, 0, 0, 0, 0)
            libc.syscall(arch.SYS_prctl, own_filters.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            libc.syscall(arch.SYS_prctl, own_filters.PR_SET_SECCOMP, 2, head, 0, 0)
            status = 1
            libc.syscall(arch.SYS_getpid, *arguments)
            status = 0
        os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status != 2, "the kernel has refused the filter"
    return status == 0


@pytest.mark.parametrize("seed", range(2))
def test_verdict_is_the_kernels_and_never_bolder_for_knowing_less(seed):
    chance, verdicts = random.Random(seed), []
    for _ in range(100):
        program, arguments = random_filter(chance), tuple(chance.choices(VALUES, k=6))
        verdicts.append(kernel_allows(program, arguments))
        assert bpf.allows(program, Call("getpid", arguments)) == verdicts[-1], (program.hex(), arguments)
        partly = tuple(chance.choice((argument, ANY)) for argument in arguments)
        assert verdicts[-1] or not bpf.allows(program, Call("getpid", partly))
    assert 20 < sum(verdicts) < 80


def test_filter_that_asks_where_a_call_comes_from_allows_none():
    from_here = instruction(bpf.BPF_LD | bpf.BPF_ABS, 8) + instruction(bpf.BPF_JMP | 0x10, 0x1234, 1)
    program = from_here + instruction(bpf.BPF_RET, ALLOW) + instruction(bpf.BPF_RET, FAIL)
    assert not bpf.allows(program, Call("getpid", (0,) * 6))
