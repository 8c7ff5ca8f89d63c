"""What a compiler leaves of a folded function that needs an address of its own.

It leaves a jump to the function that survived, and gcc may then inline the survivor into that. Calls
from the same source file go straight to the survivor.
"""

import operator
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import bounds_of, read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.pointers import pointers_of
from hwmon.symbols.code.references import references_to
from hwmon.symbols.decoding.model import Instruction
from hwmon.symbols.dwarf.entries import Unit
from hwmon.symbols.dwarf.functions import function_starting_at
from hwmon.symbols.elf.symbol_table import STT_FUNC, Symbol

# A short or a long jump on x86-64, or a branch on arm64, each with and without a landing pad.
_JUMP_SIZES = (2, 4, 5, 6, 8, 9)
_LANDING_PADS = ("endbr64", "bti")
# gcc leaves smaller functions alone.
_MIN_COPY_SIZE = 16
# Both come from one source file, whose functions the linker keeps together.
_NEIGHBOURHOOD = 256 << 10
_BESIDE = 1 << 10
_MOST_TWINS = 16

Role = Callable[[Binary, Symbol], bool]
Key = Callable[[Binary, Symbol], int]


def thunks_to(binary: Binary, function: Symbol) -> list[Symbol]:
    if not _may_have_thunks(binary):
        return []
    jumps = (
        each for block in _blocks_near(function) for each in _jumps(binary, block).get(function.address, ())
    )
    candidates = [*jumps, *_twins(binary, function, _may_be_a_thunk)]
    return [candidate for candidate in candidates if _is_thunk(binary, candidate, function)]


def survivors_behind(binary: Binary, function: Symbol) -> list[Symbol]:
    """Empty unless the function is a thunk."""
    if not _may_have_thunks(binary):
        return []
    candidates = _twins(binary, function, _may_be_a_survivor)
    if target := _jump_target(binary, function):
        candidates += [symbol for symbol in binary.names_at(target) if symbol.address == target][:1]
    return [candidate for candidate in candidates if _is_thunk(binary, function, candidate)]


def _is_thunk(binary: Binary, thunk: Symbol, survivor: Symbol) -> bool:
    """A function that only calls another has the same code, and so has a twin that was not folded."""
    if abs(thunk.address - survivor.address) > _NEIGHBOURHOOD:
        return False
    if any(s.type != STT_FUNC or binary.kind(s) not in ("function", "clone") for s in (thunk, survivor)):
        return False
    if binary.source_name(thunk).language == "rust":  # rustc leaves aliases instead
        return False
    if unit := binary.debug_info and binary.debug_info.unit_of_code(survivor.address):
        # The compiler describes the code of every function that was written, and that of no thunk.
        return (
            _is_beside(unit, thunk) and not _is_described(binary, thunk) and _is_described(binary, survivor)
        )
    if _jump_target(binary, thunk) is None:
        return is_optimised(binary, survivor) and _is_unused(binary, thunk) and _is_called(binary, survivor)
    if binary.elf.is_library and thunk.is_global:
        return survivor.is_global  # a call in the source would go through the PLT
    return _is_unused(binary, thunk)


def _may_have_thunks(binary: Binary) -> bool:
    """Go does not fold. In a stripped file, too little is known to tell a thunk from a wrapper."""
    return not binary.is_stripped and not binary.is_go


def _may_be_a_thunk(binary: Binary, function: Symbol) -> bool:
    """Whether the function may be a thunk into which gcc has inlined the survivor."""
    if binary.debug_info:
        return not _is_described(binary, function)
    return _is_unused(binary, function)


def _may_be_a_survivor(binary: Binary, function: Symbol) -> bool:
    if binary.has_debug_info(function.address):
        return _is_described(binary, function)
    return _is_called(binary, function)


def _is_described(binary: Binary, function: Symbol) -> bool:
    return bool(binary.debug_info and function_starting_at(binary.debug_info, function.address))


def _is_beside(unit: Unit, function: Symbol) -> bool:
    """Elsewhere, code without a description is from a file that was built without -g."""
    spans = unit.root.ranges()
    return any(span.start - _BESIDE <= function.address < span.stop + _BESIDE for span in spans)


@per_binary
def _is_unused(binary: Binary, function: Symbol) -> bool:
    address = function.address
    return not pointers_of(binary).is_in_data(address) and not any(references_to(binary, address))


@per_binary
def _is_called(binary: Binary, function: Symbol) -> bool:
    return any(use.is_call for use in references_to(binary, function.address))


def _jump_target(binary: Binary, function: Symbol) -> int | None:
    """None unless the function is one jump and nothing else."""
    if function.size not in _JUMP_SIZES:
        return None
    steps = [s for s in read_body(binary, function).instructions.values() if s.mnemonic not in _LANDING_PADS]
    return steps[0].target if len(steps) == 1 and steps[0].effect is Effect.JUMP else None


def _blocks_near(function: Symbol) -> range:
    """The file is indexed in blocks, so that one function does not cost as much as all."""
    own = function.address // _NEIGHBOURHOOD
    return range(own - 1, own + 2)


@per_binary
def _by_size(binary: Binary, block: int) -> dict[int, list[Symbol]]:
    start = block * _NEIGHBOURHOOD
    functions = binary.tables[-1].functions_between(start, start + _NEIGHBOURHOOD - 1)
    return _grouped(binary, functions, lambda _, function: function.size)


@per_binary
def _jumps(binary: Binary, block: int) -> dict[int, list[Symbol]]:
    """The functions that only jump, by their target."""
    jumps: dict[int, list[Symbol]] = {}
    for size in _JUMP_SIZES:
        for function in _by_size(binary, block).get(size, ()):
            if target := _jump_target(binary, function):
                jumps.setdefault(target, []).append(function)
    return jumps


def _twins(binary: Binary, function: Symbol, role: Role) -> list[Symbol]:
    """The nearest functions with the same code, of those that can have the role."""
    return [
        twin
        for block in _blocks_near(function)
        for twin in _nearest(_twins_in(binary, block, function, role), function)
        if twin.address != function.address
    ]


def _twins_in(binary: Binary, block: int, function: Symbol, role: Role) -> list[Symbol]:
    """Each test is dearer than the one before: the size, the instructions' lengths, the role, the code."""
    alike = _by_size(binary, block).get(function.size) if function.size >= _MIN_COPY_SIZE else None
    if alike in (None, [function]):
        return []
    shape = _shape(binary, function)
    if _by_shape(binary, block, function.size).get(shape) in (None, [function]):
        return []
    if role is _may_be_a_survivor and not _may_be_a_thunk(binary, function):
        return []
    by_code = _by_code(binary, block, function.size, shape, role)
    return by_code.get(_code_hash(binary, function), []) if by_code else []


def _grouped(binary: Binary, functions: Iterable[Symbol], key: Key) -> dict[int, list[Symbol]]:
    groups: dict[int, list[Symbol]] = {}
    for function in functions:
        groups.setdefault(key(binary, function), []).append(function)
    return groups


@per_binary
def _by_shape(binary: Binary, block: int, size: int) -> dict[int, list[Symbol]]:
    return _grouped(binary, _by_size(binary, block)[size], _shape)


@per_binary
def _by_code(binary: Binary, block: int, size: int, shape: int, role: Role) -> dict[int, list[Symbol]]:
    alike = _by_shape(binary, block, size)[shape]
    return _grouped(binary, (function for function in alike if role(binary, function)), _code_hash)


@per_binary
def _shape(binary: Binary, function: Symbol) -> int:
    bounds = bounds_of(binary, function.address, function.size)
    return hash(tuple(map(operator.sub, bounds[1:], bounds)))


def _nearest(in_order: list[Symbol], function: Symbol) -> list[Symbol]:
    middle = bisect_left(in_order, function.address, key=lambda other: other.address)
    return in_order[max(middle - _MOST_TWINS, 0) : middle + _MOST_TWINS]


@per_binary
def _code_hash(binary: Binary, function: Symbol) -> int:
    """The same for the same instructions, wherever they stand."""
    steps = read_body(binary, function).instructions
    order = {address: index for index, address in enumerate(steps)}

    def meaning(step: Instruction) -> Hashable:
        if step.target is not None:
            return step.mnemonic, order.get(step.target, step.target)
        hashable: Hashable = step.raw if step.relative is None else (step.mnemonic, step.operands)
        return hashable

    return hash(tuple(map(meaning, steps.values())))
