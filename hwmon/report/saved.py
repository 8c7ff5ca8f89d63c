"""Reads results back from the JSON that hwmon wrote."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, get_args, get_origin

from hwmon.analysis.metrics import add_metrics
from hwmon.analysis.ranks import merge_ranks
from hwmon.analysis.runs import average_runs
from hwmon.errors import UsageError
from hwmon.limits import explain_exhaustion
from hwmon.plan import EventRequest
from hwmon.report.json_format import SCHEMA
from hwmon.result import Machine, Node, Result, Status

_LARGEST = 2.0**100  # above any sum of 64-bit counts, and small enough to square
_SPACE = re.compile(r"\s*")
_OMITTED = {"machine": Machine("", "", "", None, ""), "wall_ns": 0}
_SCALARS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


class _Unreadable(Exception):
    """`where` gathers the path to the fault, innermost first."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.where: list[str] = []


def load(paths: Sequence[str], metrics: tuple[str, ...] = ()) -> Result:
    """Runs that were appended to one file are averaged. Ranks, and separate files, are merged."""
    results: dict[tuple[object, ...], tuple[str, Result]] = {}
    for path in paths:
        for result in _read(path):
            key = (result.machine, result.pid, result.elapsed_ns, repr([r.total for r in result.regions]))
            if key in results:
                raise UsageError(f"{results[key][0]} and {path} hold the same run, which would count twice.")
            results[key] = path, result
    merged = merge_ranks([result for _, result in results.values()])
    return add_metrics(merged, EventRequest(metrics=metrics)) if metrics or len(results) > 1 else merged


def _read(path: str) -> list[Result]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            start = file.read(4096)  # Refuse a large file of another kind without reading it all.
            if start.lstrip()[:1] != "{":
                raise _Unreadable("it is not a JSON result" if start.strip() else "it is empty")
            return _average_repeats(list(_results(start + file.read())))
    except OSError as error:
        raise explain_exhaustion(error) or UsageError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(
            f"cannot read {path}: it is not UTF-8 text. Save a result with -o FILE.json."
        ) from error
    except _Unreadable as error:
        problem = f"{''.join(reversed(error.where)).lstrip('.')} {error.problem}".lstrip()
        raise UsageError(f"cannot read {path}: {problem}. Save a result with -o FILE.json.") from error


def _results(text: str) -> Iterator[Result]:
    unfinished = False
    for document in _documents(text):
        schema = document.get("schema") if isinstance(document, dict) else None
        if type(schema) is int and schema > SCHEMA:
            raise _Unreadable(
                f"it has schema {schema}, from a newer hwmon; this one reads {SCHEMA}, so upgrade it"
            )
        if schema != SCHEMA or "regions" not in document:
            raise _Unreadable(f'it is not the result of a measurement, with "schema": {SCHEMA} and "regions"')
        if not (unfinished := "interval" in document):
            yield _reader(Result)(document)
    if unfinished:
        raise _Unreadable("it is cut short: its intervals are not followed by their totals")


def _documents(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise _Unreadable(
                f"it is cut short or damaged at line {error.lineno}, column {error.colno}"
            ) from error
        except (ValueError, RecursionError) as error:
            raise _Unreadable("it is damaged: a value is too long or too deeply nested") from error
        yield document


def _average_repeats(results: Sequence[Result]) -> list[Result]:
    by_rank: dict[int | None, list[Result]] = {}
    for result in results:
        by_rank.setdefault(result.machine.rank, []).append(result)
    for runs in by_rank.values():
        if len({(run.command, run.events, run.runs) for run in runs}) > 1 or runs[0].runs > 1 < len(runs):
            raise _Unreadable(
                f"it holds {len(runs)} results that are not single runs of one command and events"
            )
    return [average_runs(runs) for runs in by_rank.values()]


@functools.cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    """A function that checks a JSON value against a type of result.py, and converts it."""
    if isinstance(kind, UnionType):
        read = _reader(get_args(kind)[0])
        return lambda value: None if value is None else read(value)
    if get_origin(kind) is tuple:
        read = _reader(get_args(kind)[0])
        return lambda value: tuple(_at(f"[{n}]", read, item) for n, item in enumerate(_expect(value, list)))
    if get_origin(kind) is Mapping:
        read = _reader(get_args(kind)[1])
        return lambda value: {key: _at(f".{key}", read, item) for key, item in _expect(value, dict).items()}
    if kind is Status:
        return _status
    return functools.partial(_scalar if kind in _SCALARS else _record, kind)


def _record(kind: Any, value: Any) -> Any:
    fields = {}
    _expect(value, dict)
    for name, field_kind in kind.__annotations__.items():
        if name in value:
            fields[name] = _at(f".{name}", _reader(field_kind), value[name])
        elif name in _OMITTED:
            fields[name] = _OMITTED[name]
        elif name not in kind._field_defaults:
            raise _Unreadable(f"lacks the field {name!r}")
    if kind is Node and not fields["path"]:
        raise _Unreadable("has an empty path")
    return kind(**fields)


def _scalar(kind: type, value: Any) -> Any:
    if kind is int and type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise _Unreadable(f"should be {_SCALARS[kind]}")
    if kind is not str and not abs(value) < _LARGEST:
        raise _Unreadable("is out of range")
    return value


def _status(value: Any) -> Status:
    try:
        return Status(value)
    except ValueError:
        raise _Unreadable(f"should be one of {', '.join(Status)}") from None


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise _Unreadable("should be a list" if kind is list else "should be an object")
    return value


def _at(step: str, read: Callable[[Any], Any], value: Any) -> Any:
    try:
        return read(value)
    except _Unreadable as error:
        error.where.append(step)
        raise
