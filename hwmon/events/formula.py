"""Arithmetic over event names. Python's parser reads it; nothing is ever evaluated as code."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from hwmon.errors import UsageError
from hwmon.events import syntax
from hwmon.events.sources import datafiles

MAX_LENGTH = 500
VARIABLES = ("seconds", "calls")

Values = Mapping[str, float]
Function = Callable[[Values], float]

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?"
_SYNTAX = "use events, numbers, seconds, calls, + - * / and parentheses"


class Formula(NamedTuple):
    """`inputs` holds the events and variables that it reads."""

    name: str
    inputs: tuple[str, ...]
    function: Function

    def evaluate(self, values: Values) -> float | None:
        """None if an input is missing, or on a division by zero."""
        try:
            value = self.function(values)
        except (KeyError, ZeroDivisionError):
            return None
        return value if math.isfinite(value) else None


def _build(node: ast.expr, leaves: Mapping[str, Function]) -> Function:
    match node:
        case ast.Name(leaf):
            return leaves[leaf]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            inner = _build(operand, leaves)
            return (lambda values: -inner(values)) if isinstance(sign, ast.USub) else inner
        case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
            combine, first, second = _OPERATORS[type(symbol)], _build(left, leaves), _build(right, leaves)
            return lambda values: combine(first(values), second(values))
    raise SyntaxError


def _constant(value: float) -> Function:
    return lambda _: value


def parse(name: str, text: str, events: Mapping[str, str]) -> Formula:
    """`events` maps each name that the text may use to the key of its value."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"the formula of {name} is longer than {MAX_LENGTH} characters")
    keys = {**{variable: variable for variable in VARIABLES}, **events}
    folded = {spelling.lower(): key for spelling, key in keys.items()}
    # An event's name may hold - and /, so the longest known name is matched before any operator.
    known = "|".join(map(re.escape, sorted(keys, key=len, reverse=True)))
    tokens = rf"({known})(?![\w.:])|({_NUMBER})(?![\w.])|([-+*/()]+?)|([\w.:-]+|\S)"
    leaves: dict[str, Function] = {}
    inputs, source = [], ""
    for event, number, symbol, unknown in re.findall(tokens, text, re.IGNORECASE | re.ASCII):
        if unknown:
            counted = f"Add it with -e, or use one of {', '.join(events)}"
            raise UsageError(
                f"the formula of {name} has {unknown!r}, which is not a counted event. {counted}"
                if unknown[0].isalpha()
                else f"the formula of {name} has {unknown!r}; {_SYNTAX}"
            )
        if symbol:
            source += f" {symbol}"
            continue
        if event:
            inputs.append(keys.get(event) or folded[event.lower()])
        leaf = f"x{len(leaves)}"
        leaves[leaf] = operator.itemgetter(inputs[-1]) if event else _constant(float(number))
        source += f" {leaf}"
    try:
        function = _build(ast.parse(source.strip(), mode="eval").body, leaves)
    except (SyntaxError, RecursionError, MemoryError):
        raise UsageError(f"cannot read the formula of {name}, {text!r}; {_SYNTAX}") from None
    return Formula(name, tuple(dict.fromkeys(inputs)), function)


def parse_options(options: Iterable[str], events: Iterable[str]) -> list[Formula]:
    """The formulas of --metric NAME=FORMULA."""
    spellings = {event: event for event in events}
    formulas: dict[str, Formula] = {}
    for option in dict.fromkeys(options):
        name, _, text = (part.strip() for part in option.partition("="))
        if not name or not text or not name.isprintable():
            raise UsageError(
                f"--metric needs NAME=FORMULA, such as cpi=cycles/instructions, not {option[:80]!r}"
            )
        if name in formulas:
            raise UsageError(f"--metric {name} has two formulas; rename one")
        formulas[name] = parse(name, text, spellings)
    return list(formulas.values())


def of_named_sets(names: Iterable[str]) -> list[Formula]:
    """The formulas of the named sets that these events can feed."""
    found = []
    for levels, typed in syntax.by_levels(names).items():
        for variants in datafiles.named_sets().values():
            for variant in variants:
                keys = {member: typed.get(syntax.fold(member), "") for member in variant.names()}
                if not any(keys.values()):
                    continue
                for name, text in variant.metrics.items():
                    found.append(parse(f"{name}:{levels}" if levels else name, text, keys))
    return [one for one in found if all(one.inputs)]
