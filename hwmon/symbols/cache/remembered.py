"""Functions of a binary whose results are kept on disk."""

import contextlib
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast, get_type_hints

import msgspec

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.dwarf.entries import Entry
from hwmon.symbols.elf.reader import UnreadableError

_Function = TypeVar("_Function", bound=Callable[..., Any])
# MessagePack has no room for a path that is not UTF-8, or for the numbers of some damaged files.
_UNFIT = (UnicodeEncodeError, OverflowError)


def _as_plain_data(value: object) -> int:
    """The binary is the one that the entry is about, and a debug entry is one of that."""
    if isinstance(value, Entry):
        return value.unit.offset + value.position
    assert isinstance(value, Binary)
    return 0


_encode_question = msgspec.msgpack.Encoder(enc_hook=_as_plain_data, order="deterministic").encode
_encode_answer = msgspec.msgpack.Encoder(enc_hook=_as_plain_data).encode


@cache
def _result_type(function: Callable[..., Any]) -> Any:
    return get_type_hints(function)["return"]


@per_binary
def _answer_decoder(binary: Binary, function: Callable[..., Any]) -> Callable[[msgspec.Raw], Any]:
    def from_plain_data(kind: type, offset: int) -> object:
        return binary if kind is Binary else binary.debug_info and binary.debug_info.entry_at(offset)

    return msgspec.msgpack.Decoder(_result_type(function), dec_hook=from_plain_data).decode


def remembered(function: _Function) -> _Function:
    """As `per_binary`, and for later runs too. The result's annotation says how it is read back.

    It may depend on nothing but its arguments, and the bytes of the binary and its debug files.
    """
    name = f"{function.__module__}.{function.__name__}"

    @wraps(function)
    def recalled(binary: Binary, *arguments: Any) -> Any:
        if not (facts := binary.facts):
            return function(binary, *arguments)
        try:
            question = _encode_question((name, arguments))
        except _UNFIT:
            return function(binary, *arguments)
        if (answer := facts.recall(question)) is not None:
            try:
                return _answer_decoder(binary, function)(answer)
            except (msgspec.DecodeError, UnreadableError):
                pass
        result = function(binary, *arguments)
        facts.is_in_doubt |= bool(binary.damage or binary.debug_damage)
        with contextlib.suppress(*_UNFIT):
            facts.learn(question, _encode_answer(result))
        return result

    return cast(_Function, per_binary(recalled))
