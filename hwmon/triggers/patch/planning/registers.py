"""The general registers in an instruction's text, each under the name of its whole width."""

import re

from hwmon.symbols.code.instructions import Instruction

_WIDEST = {
    name: f"r{letter}x"
    for letter in "abcd"
    for name in (f"r{letter}x", f"e{letter}x", f"{letter}x", f"{letter}l", f"{letter}h")
}
_WIDEST |= {name: f"r{r}" for r in ("si", "di", "bp") for name in (f"r{r}", f"e{r}", r, f"{r}l")}
_WIDEST |= {f"r{number}{width}": f"r{number}" for number in range(8, 16) for width in ("", "d", "w", "b")}
_WIDEST |= {f"{width}{number}": f"x{number}" for number in range(31) for width in "wx"}
_WORD = re.compile(r"\w+")
_ONLY_READS = re.compile(r"cmp|test|bt|push|(\w+ )?(call|jmp)|cmn|ccm[pn]|tst|st[rpu]\w*|[ct]bn?z|bl?r\w*")


def registers_in(text: str) -> list[str]:
    return [_WIDEST[word] for word in _WORD.findall(text) if word in _WIDEST]


def register_written(step: Instruction) -> str | None:
    """The first operand, if that is a register which the instruction sets."""
    register = _WIDEST.get(step.operands.partition(",")[0])
    return None if register is None or _ONLY_READS.fullmatch(step.mnemonic) else register
