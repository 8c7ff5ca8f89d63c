"""Vector instructions are measured as the assembler made them."""

import random
import re
import subprocess

from hwmon.symbols.code.instructions import decode
from hwmon.symbols.code.vector_encoding import vector_instruction
from hwmon.symbols.elf.reader import EM_X86_64
from tests.support import need_program

FORMS = (
    *("vaddph {}, %zmm1, %zmm2", "vcmpph $3, {}, %zmm1, %k1", "vfmadd132ph {}, %zmm20, %zmm2{{%k2}}"),
    *("vpshufd $1, {}, %zmm3", "vaddpd {}, %zmm1, %zmm30", "vpternlogd $5, {}, %zmm1, %zmm2"),
    *("vdpbf16ps {}, %zmm1, %zmm2", "vcmppd $1, {}, %zmm1, %k3"),
)
OPERANDS = (
    "%zmm7",
    "(%rax)",
    "{}(%r13)",
    "{}(%rsp)",
    "{}(%rip)",
    "{}(,%rcx,8)",
    "{}(%rbp,%r9,2)",
    "(%r12,%rdx)",
)


def test_lengths_and_relative_operands():
    generator, clang = random.Random(0), need_program("clang")
    numbers = (0, 64, -128, 3, 0x12345, -0x12345)
    operands = [generator.choice(OPERANDS).format(generator.choice(numbers)) for _ in range(400)]
    source = "".join(generator.choice(FORMS).format(operand) + "\n" for operand in operands)
    command = [clang, "-cc1as", "-triple", "x86_64-linux-gnu", "-filetype", "asm", "-show-encoding", "-"]
    listing = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    codes = [
        bytes(int(byte, 16) for byte in found.split(","))
        for found in re.findall(r"encoding: \[(.*)\]", listing)
    ]
    for operand, code in zip(operands, codes, strict=True):
        distance = int(operand.removesuffix("(%rip)")) if "rip" in operand else None
        assert vector_instruction(code + bytes(8)) == (len(code), distance), operand
        assert vector_instruction(code[:-1]) is None
    assert [step.size for step in decode(EM_X86_64, b"".join(codes), 0)] == list(map(len, codes))
    assert len(decode(EM_X86_64, b"".join(codes), 0, most=7)) == 7
