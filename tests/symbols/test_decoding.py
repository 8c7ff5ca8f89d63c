"""Instructions have the fields that the assembler was given."""

import random
import re
import subprocess

import pytest

from hwmon.kernel.moved import Effect
from hwmon.symbols.code.instructions import decode
from hwmon.symbols.decoding.model import Constant, MemoryOperand, Register
from hwmon.symbols.elf.reader import EM_AARCH64, EM_X86_64
from tests.support import need_program

AT = 0x7000
# Each with whether it stores. Those for half floats are among the newest.
FORMS = {
    "vaddph {}, %zmm1, %zmm2": False,
    "vcmpph $3, {}, %zmm1, %k1": False,
    "vpternlogd $5, {}, %zmm1, %zmm2": False,
    "vmovupd %zmm30, {}": True,
    "cmpq $7, {}": False,
    "movl $70000, {}": True,
    "lock incw {}": True,
}
OPERANDS = {
    "{}(%r13)": MemoryOperand("r13"),
    "{}(%rsp)": MemoryOperand("rsp"),
    "{}(%rip)": MemoryOperand("rip"),
    "{}(,%rcx,8)": MemoryOperand("", "rcx", 8),
    "{}(%rbp,%r9,2)": MemoryOperand("rbp", "r9", 2),
}


def assemble(machine, lines):
    command = [need_program("clang"), "-cc1as", "-triple", f"{machine}-linux-gnu", "-filetype", "asm"]
    source = "".join(f"{line}\n" for line in lines)
    listing = subprocess.check_output([*command, "-show-encoding", "-"], input=source, text=True)
    encodings = re.findall(r"encoding: \[(.*)\]", listing)
    return [bytes(int(byte, 16) for byte in found.split(",")) for found in encodings]


def test_x86_lengths_and_memory_operands():
    choose, numbers = random.Random(0).choice, (0, 64, -128, 3, 0x1234, -0x1234)
    cases = [(choose(list(FORMS)), choose(list(OPERANDS)), choose(numbers)) for _ in range(400)]
    code = b"".join(assemble("x86_64", (form.format(o.format(number)) for form, o, number in cases)))
    steps = decode(EM_X86_64, code, AT)
    assert steps[-1].end == AT + len(code)
    for step, (form, operand, number) in zip(steps, cases, strict=True):
        relative = step.end + number if "rip" in operand else None
        assert step.memory == OPERANDS[operand]._replace(displacement=relative or number)
        assert (step.relative, step.stores, step.effect) == (relative, FORMS[form], Effect.PLAIN)
    assert len(decode(EM_X86_64, code, AT, most=7)) == 7
    assert len(decode(EM_X86_64, code[:-1], AT)) == len(cases) - 1


@pytest.mark.parametrize(
    ("line", "reads", "overwrites"),
    [
        ("add %eax, %ebx", False, True),
        ("fucomip %st(1), %st", False, True),
        ("adc %eax, %ebx", True, True),
        ("sete %al", True, False),
        ("pushfq", True, False),
        ("inc %eax", False, False),
        ("shl %cl, %eax", False, False),
        ("syscall", False, False),
    ],
)
def test_x86_flags(line, reads, overwrites):
    (step,) = decode(EM_X86_64, *assemble("x86_64", [line]), AT)
    assert (step.reads_flags, step.overwrites_flags) == (reads, overwrites)


@pytest.mark.parametrize(
    ("line", "operands", "written"),
    [
        ("add w0, w0, #1, lsl #12", (Register("x0"), Register("x0"), Constant(4096)), "x0"),
        ("add x0, x1, w2, sxtb #2", (Register("x0"), Register("x1"), Register("x2", 2)), "x0"),
        ("ldr x3, [x1, x2, lsl #3]", (Register("x3"), MemoryOperand("x1", "x2", 8)), "x3"),
        (
            "stp x29, x30, [sp, #-16]!",
            (Register("x29"), Register("x30"), MemoryOperand("sp", "", 1, -16)),
            None,
        ),
        ("adrp x4, #8192", (Register("x4"), Constant(AT + 8192)), "x4"),
        ("adr x4, #-3", (Register("x4"), Constant(AT - 3)), "x4"),
        ("tbz w5, #0, #-8", (Register("x5"), Constant(0), Constant(AT - 8)), None),
        ("b.ne #12", (Constant(AT + 12),), None),
        ("cmp w6, #3", (Register("x6"), Constant(3)), None),
    ],
)
def test_arm_operands(line, operands, written):
    (step,) = decode(EM_AARCH64, *assemble("aarch64", [line]), AT)
    assert (step.operands, step.written) == (operands, written)
