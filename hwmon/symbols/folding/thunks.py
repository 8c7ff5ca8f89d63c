"""What a compiler leaves of a folded function that needs an address of its own.

It leaves a jump to the function that survived, and gcc may then inline the survivor into that. Calls
from the same source file go straight to the survivor.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import Effect, read_body
from hwmon.symbols.code.optimisation import is_optimised
from hwmon.symbols.code.references import addresses_used, is_in_data, references_to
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
_RELATIVE = re.compile(r"rip [+-] \w+")


def thunks_to(binary: Binary, function: Symbol) -> list[Symbol]:
    candidates = [*_jumps(binary).get(function.address, ()), *_same_code(binary, function)]
    return [candidate for candidate in candidates if _is_thunk(binary, candidate, function)]


def survivors_behind(binary: Binary, function: Symbol) -> list[Symbol]:
    """Empty unless the function is a thunk."""
    candidates = list(_same_code(binary, function))
    if target := _jump_target(binary, function):
        candidates += [symbol for symbol in binary.names_at(target) if symbol.address == target][:1]
    return [candidate for candidate in candidates if _is_thunk(binary, function, candidate)]


def _is_thunk(binary: Binary, thunk: Symbol, survivor: Symbol) -> bool:
    """A function that only calls another has the same code, and so has a twin that was not folded."""
    if not _may_have_thunks(binary) or abs(thunk.address - survivor.address) > _NEIGHBOURHOOD:
        return False
    if any(s.type != STT_FUNC or binary.kind(s) not in ("function", "clone") for s in (thunk, survivor)):
        return False
    if binary.source_name(thunk).language == "rust":  # rustc leaves aliases instead
        return False
    info = binary.debug_info
    if info and (unit := info.unit_of_code(survivor.address)):
        # The compiler describes the code of every function that was written, and that of no thunk.
        return (
            _is_beside(unit, thunk)
            and function_starting_at(info, thunk.address) is None
            and function_starting_at(info, survivor.address) is not None
        )
    if _jump_target(binary, thunk) is None:
        return is_optimised(binary, survivor) and _is_unused(binary, thunk) and _is_called(binary, survivor)
    if binary.elf.is_library and thunk.is_global:
        return survivor.is_global  # a call in the source would go through the PLT
    return _is_unused(binary, thunk)


def _may_have_thunks(binary: Binary) -> bool:
    """Go does not fold. In a stripped file, too little is known to tell a thunk from a wrapper."""
    return not binary.is_stripped and not binary.is_go


def _is_beside(unit: Unit, function: Symbol) -> bool:
    """Elsewhere, code without a description is from a file that was built without -g."""
    spans = unit.root.ranges()
    return any(span.start - _BESIDE <= function.address < span.stop + _BESIDE for span in spans)


@lru_cache(maxsize=4096)
def _is_unused(binary: Binary, function: Symbol) -> bool:
    return not any(references_to(binary, function.address)) and not is_in_data(binary, function.address)


@lru_cache(maxsize=4096)
def _is_called(binary: Binary, function: Symbol) -> bool:
    return any(use.is_call for use in references_to(binary, function.address))


def _jump_target(binary: Binary, function: Symbol) -> int | None:
    """None unless the function is one jump and nothing else."""
    if function.size not in _JUMP_SIZES:
        return None
    steps = [s for s in read_body(binary, function).instructions.values() if s.mnemonic not in _LANDING_PADS]
    return steps[0].target if len(steps) == 1 and steps[0].effect is Effect.JUMP else None


@lru_cache(maxsize=16)
def _jumps(binary: Binary) -> dict[int, list[Symbol]]:
    """The functions that only jump, by their target."""
    jumps: dict[int, list[Symbol]] = {}
    for size in _JUMP_SIZES:
        for function in _functions_of_size(binary, size):
            if target := _jump_target(binary, function):
                jumps.setdefault(target, []).append(function)
    return jumps


def _functions_of_size(binary: Binary, size: int) -> list[Symbol]:
    return binary.tables[-1].functions_of_size(size) if _may_have_thunks(binary) else []


def _same_code(binary: Binary, function: Symbol) -> Iterator[Symbol]:
    if function.size < _MIN_COPY_SIZE:
        return
    for other in _functions_of_size(binary, function.size):
        is_near = 0 < abs(other.address - function.address) <= _NEIGHBOURHOOD
        if is_near and _code_hash(binary, other) == _code_hash(binary, function):
            yield other


@lru_cache(maxsize=1 << 16)
def _code_hash(binary: Binary, function: Symbol) -> int:
    """The same for the same instructions, wherever they stand."""
    body = read_body(binary, function)
    steps = body.instructions.values()
    text = [(s.mnemonic, "" if s.target else _RELATIVE.sub("", s.operands)) for s in steps]
    order = {address: index for index, address in enumerate(body.instructions)}
    targets = [order.get(address, address) for _, address in addresses_used(binary, body)]
    return hash((*text, *targets))
