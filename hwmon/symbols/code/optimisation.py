"""Whether a function was optimised.

Unoptimised code keeps its variables in the stack frame, so code that uses the frame little is suspect. But a
function may have no variables, and then looks much the same either way. Its debug information settles that,
or else the functions beside it, which mostly come from the same source file. What stays in doubt counts as
optimised: a doubt must not pass for an exact figure.
"""

from collections.abc import Iterator
from itertools import islice, pairwise

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import Body, read_body
from hwmon.symbols.decoding.model import STACK_POINTERS, Constant, Instruction, MemoryOperand, Register
from hwmon.symbols.dwarf.functions import was_optimised
from hwmon.symbols.elf.reader import EM_X86_64
from hwmon.symbols.elf.symbol_table import Symbol

_UNOPTIMISED_SHARE = 0.2
_SAVED_REGISTERS = {"rbx", "r12", "r13", "r14", "r15", *(f"x{number}" for number in range(19, 29))}
_FIRST_ARGUMENTS = {"rdi", "xmm0", "x0", "s0", "d0"}
_EPILOGUE = ("leave", "pop", "ldp", "ret")
_RESULT_OF_MAIN = MemoryOperand("rbp", displacement=-4)
_PROLOGUE_LENGTH = 10
_MOST_TEMPORARIES = 2
_MOST_NEIGHBOURS = 16
"""On either side."""
_MOST_PADDING = 16


@per_binary
def is_optimised(binary: Binary, function: Symbol) -> bool:
    """The code has a say even with debug information, as a pragma or an attribute can override the flags."""
    body = read_body(binary, function)
    steps = body.instructions.values()
    lives_in_frame = _lives_in_frame(body)
    if not (lives_in_frame or _may_be_unoptimised(binary, function)):
        return True
    if any(map(_counts_in_register, steps)) and not _does_needless_work(binary, function):
        return True
    if unit := binary.debug_info and binary.debug_info.unit_of_code(function.address):
        return was_optimised(unit)
    if lives_in_frame:
        return binary.elf.machine == EM_X86_64 and any(map(_aligns_loop, steps))
    return not any(_does_needless_work(binary, other) for other in _with_like_neighbours(binary, function))


@per_binary
def _may_be_unoptimised(binary: Binary, function: Symbol) -> bool:
    body = read_body(binary, function)
    if not _has_plain_form(binary, body):
        return False
    return _does_needless_work(binary, function) or not _has_variables_in_registers(body)


def _has_variables_in_registers(body: Body) -> bool:
    steps = list(body.instructions.values())
    if not any(map(_uses_frame_slot, steps)):
        has_loop = any(step.is_branch and (step.target or step.end) <= step.address for step in steps)
        return has_loop or bool(_saved_registers(body)) or _first_use_of_argument(steps) is not None
    return len(_saved_registers(body)) > (_MOST_TEMPORARIES if _stores_first_argument(steps) else 0)


def _has_plain_form(binary: Binary, body: Body) -> bool:
    """Only an optimiser drops the frame pointer of x86-64, aligns a loop or jumps to a callee."""
    steps = body.instructions.values()
    if binary.elf.machine == EM_X86_64:
        prologue = (step.operands for step in islice(steps, _PROLOGUE_LENGTH))
        if (Register("rbp"), Register("rsp")) not in prologue or any(map(_aligns_loop, steps)):
            return False
    targets = {step.target for step in steps if step.is_branch and step.target is not None}
    return body.is_complete and targets <= body.instructions.keys()


def _saved_registers(body: Body) -> set[str]:
    return _SAVED_REGISTERS.intersection(step.written for step in body.instructions.values())


@per_binary
def _does_needless_work(binary: Binary, function: Symbol) -> bool:
    """Whether it does something that any optimiser would remove."""
    body = read_body(binary, function)
    steps = list(body.instructions.values())
    if not _has_plain_form(binary, body):
        return False
    if _ends_with_nop(steps) or (function.name == "main" and _has_unused_result(steps)):
        return True
    # An optimiser stores an argument once it has run out of the registers that a call preserves.
    # Without one, gcc uses few of those, except for the bounds of an OpenMP loop.
    has_room = len(_saved_registers(body)) <= _MOST_TEMPORARIES or binary.kind(function) == "openmp"
    return has_room and _lives_in_frame(body) and _stores_first_argument(steps)


def _ends_with_nop(steps: list[Instruction]) -> bool:
    """gcc puts one before the epilogue of a function without a result. One that aligns is before a target."""
    targets = {step.target for step in steps}
    return any(
        (after.mnemonic in _EPILOGUE or after.written in _SAVED_REGISTERS) and after.address not in targets
        for step, after in pairwise(steps)
        if step.effect is Effect.PADDING
    )


def _has_unused_result(steps: list[Instruction]) -> bool:
    """clang gives main a variable for its result, sets that to 0 and, with one return, never reads it."""
    return [step.operands for step in steps if step.memory == _RESULT_OF_MAIN] == [
        (_RESULT_OF_MAIN, Constant(0))
    ]


def _stores_first_argument(steps: list[Instruction]) -> bool:
    use = _first_use_of_argument(steps)
    return use is not None and use.stores and _uses_frame_slot(use)


def _first_use_of_argument(steps: list[Instruction]) -> Instruction | None:
    """None if the register is overwritten first, as in a function without arguments."""
    for step in steps[:_PROLOGUE_LENGTH]:
        read = step.registers[1:] if step.written else step.registers
        if not _FIRST_ARGUMENTS.isdisjoint(read) and step.mnemonic not in ("xor", "pxor", "xorps"):
            return step
        if step.effect is Effect.CALL or step.written in _FIRST_ARGUMENTS:
            break
    return None


def _with_like_neighbours(binary: Binary, function: Symbol) -> Iterator[Symbol]:
    """The function, and those before and after it as far as they too may be unoptimised."""
    yield function
    for next_to in (_function_before, _function_after):
        other = function
        for _ in range(_MOST_NEIGHBOURS):
            found = next_to(binary, other)
            if not found or not _may_be_unoptimised(binary, found):
                break
            other = found
            yield other


def _function_before(binary: Binary, function: Symbol) -> Symbol | None:
    places = range(function.address - 1, function.address - 1 - _MOST_PADDING, -1)
    return next(filter(None, map(binary.function_at, places)), None)


def _function_after(binary: Binary, function: Symbol) -> Symbol | None:
    end = function.address + function.size
    return next(filter(None, map(binary.function_at, range(end, end + _MOST_PADDING))), None)


def _lives_in_frame(body: Body) -> bool:
    """Without optimisation every variable does. So do many in optimised code that is short of registers."""
    steps = body.instructions.values()
    return sum(map(_uses_frame_slot, steps)) >= len(steps) * _UNOPTIMISED_SHARE


def _uses_frame_slot(step: Instruction) -> bool:
    if not (memory := step.memory) or step.mnemonic in ("stp", "ldp"):
        return False
    if memory.base == "rbp":  # Optimised code keeps any pointer in it.
        return memory.displacement < 0 and not memory.indexed_by
    return memory.base in (*STACK_POINTERS, "x29")


def _counts_in_register(step: Instruction) -> bool:
    if step.mnemonic in ("inc", "dec"):
        return step.written in _SAVED_REGISTERS
    counted = step.register_and_constant if step.mnemonic in ("add", "sub", "subs") else None
    return counted is not None and counted[0] in _SAVED_REGISTERS


def _aligns_loop(step: Instruction) -> bool:
    """Unoptimised code has only the one-byte nop."""
    return step.effect is Effect.PADDING and step.size > 1
