"""The DWARF expressions of unwind tables: of PLT stubs, realigned stacks and hand-written assembly."""

import operator
from collections.abc import Callable

from hwmon.symbols.unwinding.entries import FrameCursor

_WORD = (1 << 64) - 1
DEREFERENCE, FIRST_REGISTER = 0x06, 0x70
_UNSIGNED, _SIGNED, _DUPLICATE, _DROP, _ADD_CONSTANT, _FIRST_LITERAL = 0x10, 0x11, 0x12, 0x13, 0x23, 0x30
_CONSTANTS = range(0x08, 0x10)
"""Of 1, 2, 4 and 8 bytes, each without and then with a sign."""
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),
    0x2A: operator.ge,
}


def evaluate(
    expression: bytes, register: Callable[[int], int], word: Callable[[int], int], *start: int
) -> int:
    """Raises LookupError for an operation that is not known here, or that lacks its operands."""
    cursor = FrameCursor(expression, 0)
    stack = list(start)
    while cursor.position < len(expression):
        code = cursor.byte()
        if 0 <= code - FIRST_REGISTER < 32:
            value = register(code - FIRST_REGISTER) + cursor.signed()
        elif 0 <= code - _FIRST_LITERAL < 32:
            value = code - _FIRST_LITERAL
        elif code in _CONSTANTS:
            size, is_signed = divmod(code - _CONSTANTS.start, 2)
            value = int.from_bytes(cursor.take(1 << size), "little", signed=bool(is_signed))
        elif code in (_UNSIGNED, _SIGNED):
            value = cursor.unsigned() if code == _UNSIGNED else cursor.signed()
        elif code == DEREFERENCE:
            value = word(stack.pop())
        elif code == _ADD_CONSTANT:
            value = stack.pop() + cursor.unsigned()
        elif code == _DUPLICATE:
            value = stack[-1]
        elif code == _DROP:
            stack.pop()
            continue
        else:
            second = stack.pop()
            value = _BINARY[code](stack.pop(), second)
        stack.append(value & _WORD)
    return stack[-1]
