"""An instruction's fields. A register goes under the name of its whole width: rax for eax, and x0 for w0."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from hwmon.kernel.moved import Effect

STACK_POINTERS, FRAME_POINTERS = ("rsp", "sp"), ("rbp", "x29")


_ENDINGS = (Effect.JUMP, Effect.RETURN, Effect.TRAP)
_BRANCHES = (Effect.JUMP, Effect.BRANCH)


class Register(NamedTuple):
    """arm64 may shift the value left before it is used."""

    name: str
    shift: int = 0


class Constant(NamedTuple):
    """Signed, except that one of 32 bits may come as it is written."""

    value: int


class MemoryOperand(NamedTuple):
    """A missing register is empty. With rip for its base, `displacement` is the address itself."""

    base: str
    indexed_by: str = ""
    scale: int = 1
    displacement: int = 0

    @property
    def registers(self) -> tuple[str, str]:
        return self.base, self.indexed_by


Operand = Register | Constant | MemoryOperand


class Instruction(NamedTuple):
    """`mnemonic` has no prefixes. `target` is where a direct call, branch or jump goes.

    Each decoder's subclass works out the rest from `raw`, when it is asked. Two instructions that name no
    address do the same if their `raw` is equal.
    """

    address: int
    size: int
    mnemonic: str
    effect: Effect
    target: int | None
    raw: Any

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def falls_through(self) -> bool:
        return self.effect not in _ENDINGS

    @property
    def is_branch(self) -> bool:
        return self.effect in _BRANCHES

    @property
    def operands(self) -> tuple[Operand, ...]:
        """As Intel and Arm write them, which has the destination first, except in Arm's stores."""
        raise NotImplementedError

    @property
    def memory(self) -> MemoryOperand | None:
        """Also that of a lea or a nop, which only computes the address."""
        raise NotImplementedError

    @property
    def relative(self) -> int | None:
        """The address of an operand that is given by its distance. For adrp, that of the page."""
        raise NotImplementedError

    @property
    def written(self) -> str | None:
        """The first operand, if that is a register which the instruction sets."""
        raise NotImplementedError

    @property
    def stores(self) -> bool:
        """Whether it writes to its operand in memory."""
        raise NotImplementedError

    @property
    def registers(self) -> list[str]:
        """Those that its operands name, in their order."""
        return registers_of(*self.operands)

    @property
    def named(self) -> frozenset[str | MemoryOperand]:
        """Those registers, and its operand in memory."""
        return named_by(self.operands, self.memory)

    @property
    def numbers(self) -> list[int]:
        """Its constants and displacements: where code that is not position-independent has addresses."""
        return [
            operand.value if isinstance(operand, Constant) else operand.displacement
            for operand in self.operands
            if isinstance(operand, Constant) or (isinstance(operand, MemoryOperand) and operand.base != "rip")
        ]

    @property
    def register_and_constant(self) -> tuple[str, int] | None:
        """As in `add rax, 8`, or arm64's `add x0, x0, #8`."""
        match self.operands:
            case Register(name), Constant(value):
                return name, value
            case Register(name), Register(source), Constant(value) if source == name:
                return name, value
        return None

    def names_address(self, address: int) -> bool:
        return address in (self.target, self.relative) or address in self.numbers


class Decoder(Protocol):
    """A module of this package. Each function stops at the first bytes that are no instruction."""

    def decode(self, code: bytes, start: int) -> Iterator[Instruction]: ...

    def bounds(self, code: bytes, start: int) -> Sequence[int]:
        """Where each instruction starts, and then where the last one ends. It is quicker than `decode`."""

    def outline(self, code: bytes, start: int) -> tuple[Sequence[int], list[Instruction]]:
        """The `bounds`, and the instructions that are not plain."""


def named_by(operands: Sequence[Operand], memory: MemoryOperand | None) -> frozenset[str | MemoryOperand]:
    return frozenset(filter(None, (*registers_of(*operands), memory)))


def registers_of(*operands: Operand) -> list[str]:
    names: list[str] = []
    for operand in operands:
        if isinstance(operand, Register):
            names.append(operand.name)
        elif isinstance(operand, MemoryOperand):
            names += filter(None, operand.registers)
    return names
