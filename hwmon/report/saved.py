"""Reads results back from the JSON that hwmon wrote."""

import functools
import gc
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

from hwmon.analysis.balance import without_threads
from hwmon.analysis.figures import with_spreads
from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.merging.runs import average_runs
from hwmon.analysis.metrics import add_metrics
from hwmon.errors import UsageError
from hwmon.limits import explain_exhaustion
from hwmon.phrases import listed
from hwmon.plan import EventRequest
from hwmon.report.json_format import SCHEMA
from hwmon.report.older_results import migrated
from hwmon.result import (
    Blocked,
    Count,
    InnerRegion,
    Lock,
    LockPath,
    Machine,
    Node,
    Note,
    Result,
    SlowCall,
    Status,
    Thread,
    Total,
    WallSplit,
)

MOST_THREAD_ROWS = 100_000
_LARGEST = 2.0**100  # above any sum of 64-bit counts, and small enough to square
_LARGEST_WHOLE = int(_LARGEST)
_SPACE = re.compile(r"\s*")
_OMITTED = {"machine": Machine("", "", "", None, ""), "wall_ns": 0}
_SCALARS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


class _Unreadable(Exception):
    """`where` gathers the path to the fault, innermost first."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.where: list[str] = []


class _Runs(NamedTuple):
    """Those of one rank and label in one file."""

    path: str
    results: list[Result]


def load_labelled(paths: Sequence[str], metrics: tuple[str, ...] = ()) -> list[Result]:
    """One result for each label. Runs in one file are averaged. Ranks, and separate files, are merged."""
    was_collecting = gc.isenabled()
    gc.disable()  # Results hold no cycles, and looking for some among millions of rows is slow.
    try:
        reader = _FileReader()
        for path in paths:
            reader.read(path)
        by_label: dict[str | None, list[_Runs]] = {}
        for runs in reader.groups:
            by_label.setdefault(runs.results[0].label, []).append(runs)
        results = [_merge(ranks, metrics, reader.is_too_large) for ranks in by_label.values()]
    finally:
        if was_collecting:
            gc.enable()
    if len(results) > 1 and None in by_label:
        name = listed(runs.path for runs in by_label[None])
        return [result._replace(label=result.label or name) for result in results]
    return results


def _merge(ranks: Sequence[_Runs], metrics: tuple[str, ...], lacks_threads: bool) -> Result:
    request = EventRequest(metrics=metrics)
    means = [average_runs(runs.results) for runs in ranks]
    seen: dict[tuple[object, ...], str] = {}
    for (path, _), result in zip(ranks, means, strict=True):
        key = (result.machine, result.pid, result.elapsed_ns, hash(repr([r.total for r in result.regions])))
        if key in seen:
            raise UsageError(f"{seen[key]} and {path} hold the same run, which would count twice.")
        seen[key] = path
    merged = merge_ranks(means)._replace(budgets=())  # As with a baseline, each report makes its own checks.
    if len(ranks) > 1 and {len(runs.results) for runs in ranks} == {len(ranks[0].results)} != {1}:
        # The job was repeated, so its noise is known.
        jobs = zip(*(map(without_threads, runs.results) for runs in ranks), strict=True)
        merged = with_spreads(merged, [add_metrics(merge_ranks(job), request) for job in jobs])
    if lacks_threads:
        message = f"There are more than {MOST_THREAD_ROWS:,} rows of threads, so they are left out."
        note = Note("threads-left-out", f"{message} To see some ranks' threads, report only their files.")
        merged = merged._replace(notes=(*merged.notes, note))
    return add_metrics(merged, request) if metrics or len(ranks) > 1 else merged


class _FileReader:
    """Past MOST_THREAD_ROWS it keeps only totals, so that memory grows only with the ranks."""

    def __init__(self) -> None:
        self.is_too_large = False
        self.groups: list[_Runs] = []
        self._rows = 0

    def read(self, path: str) -> None:
        try:
            with open(path, encoding="utf-8-sig") as file:
                start = file.read(4096)  # Refuse a large file of another kind without reading it all.
                if start.lstrip()[:1] != "{":
                    raise _Unreadable("it is not a JSON result" if start.strip() else "it is empty")
                lines = itertools.chain(io.StringIO(start + file.readline()), file)
                self._add(path, _whole_runs(_documents(lines)))
        except OSError as error:
            raise explain_exhaustion(error) or UsageError(f"cannot read {path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise UsageError(
                f"cannot read {path}: it is not UTF-8 text. Save a result with -o FILE.json."
            ) from error
        except _Unreadable as error:
            problem = f"{''.join(reversed(error.where)).lstrip('.')} {error.problem}".lstrip()
            raise UsageError(f"cannot read {path}: {problem}. Save a result with -o FILE.json.") from error

    def _add(self, path: str, documents: Iterable[dict[str, Any]]) -> None:
        groups: dict[tuple[str | None, int | None], _Runs] = {}
        for document in documents:
            result = self._convert(document)
            if (key := (result.label, result.machine.rank)) not in groups:
                groups[key] = _Runs(path, [])
                self.groups.append(groups[key])
            groups[key].results.append(result)
        for _, runs in groups.values():
            are_alike = len({(run.command, run.events, run.runs) for run in runs}) == 1
            if len(runs) > 1 and (not are_alike or runs[0].runs > 1):
                raise _Unreadable(
                    f"it holds {len(runs)} results that are not single runs of one command and events"
                )

    def _convert(self, document: dict[str, Any]) -> Result:
        if self.is_too_large:
            return migrated(_totals_of(document), document)
        result = migrated(_reader(Result)(document), document)
        self._rows += sum(len(region.threads) for region in result.regions)
        if self._rows <= MOST_THREAD_ROWS or not self.groups:
            return result
        self.is_too_large = True
        for _, results in self.groups:
            results[:] = map(without_threads, results)
        return without_threads(result)


def _totals_of(document: dict[str, Any]) -> Result:
    """It reads only as much of each thread as its region's imbalance needs, which is far quicker."""
    regions = _at(
        ".regions", lambda value: [_expect(r, dict) for r in _expect(value, list)], document["regions"]
    )
    result: Result = _reader(Result)(document | {"regions": [region | {"threads": []} for region in regions]})
    with_rows = []
    for number, (region, saved) in enumerate(zip(result.regions, regions, strict=True)):
        rows = _at(f".regions[{number}].threads", _brief_threads, saved.get("threads", []))
        with_rows.append(region._replace(threads=rows))
    return without_threads(result._replace(regions=tuple(with_rows)))


def _brief_threads(rows: Any) -> tuple[Thread, ...]:
    threads = []
    for row in _expect(rows, list):
        saved = _expect(_expect(row, dict).get("counts"), dict)
        counts = {name: Count(_number(_expect(count, dict).get("value"))) for name, count in saved.items()}
        calls, wall, wait, work = map(_number, map(row.get, ("calls", "wall_ns", "wait_ns", "work_ns")))
        rank = _reader(int | None)(row.get("rank"))
        threads.append(Thread(0, 0, 0, "", calls, wall or 0, counts, rank=rank, wait_ns=wait, work_ns=work))
    return tuple(threads)


def _number(value: Any) -> Any:
    if value is None or (type(value) is int and -_LARGEST_WHOLE < value < _LARGEST_WHOLE):
        return value
    return _scalar(float, value)


def _whole_runs(documents: Iterable[Any]) -> Iterator[dict[str, Any]]:
    unfinished = False
    for document in documents:
        schema = document.get("schema") if isinstance(document, dict) else None
        if type(schema) is int and schema > SCHEMA:
            raise _Unreadable(
                f"it has schema {schema}, from a newer hwmon; this one reads {SCHEMA}, so upgrade it"
            )
        if schema != SCHEMA or "regions" not in document:
            raise _Unreadable(f'it is not the result of a measurement, with "schema": {SCHEMA} and "regions"')
        if not (unfinished := "interval" in document):
            yield document
    if unfinished:
        raise _Unreadable("it is cut short: its intervals are not followed by their totals")


def _documents(lines: Iterator[str]) -> Iterator[Any]:
    """A line at a time, as hwmon writes them, until one turns out to be laid out otherwise."""
    for number, line in enumerate(lines):
        try:
            document = json.loads(line)
        except (ValueError, RecursionError):
            yield from _documents_in("\n" * number + line + "".join(lines))
            return
        yield document


def _documents_in(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    position = 0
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
    record = kind(**fields)
    if kind is not Count and (problem := _contradiction(record)):  # Most records are counts.
        raise _Unreadable(problem)
    return record


def _contradiction(record: object) -> str | None:
    """What is wrong with it, although each of its fields is of the right kind."""
    match record:
        case Node(path=()):
            return "has an empty path"
        case Blocked(reason=reason) if reason not in WallSplit._fields:
            return f"has a reason that is none of {', '.join(WallSplit._fields)}"
        case Blocked(wall_ns=time) | InnerRegion(wall_ns=time) | Lock(wait_ns=time) | LockPath(wait_ns=time):
            return "has a negative time" if time < 0 else None
        case Thread() | Total() | Node() | SlowCall() if record.wall_split:
            if min(record.wall_split) < 0:
                return "has a negative part in its wall_split"
            if sum(record.wall_split) != record.wall_ns:
                return "has a wall_split that does not add up to its wall_ns"
            if not set(record.estimated_parts).issubset(WallSplit._fields):
                return "has estimated_parts that are not parts of a wall_split"
    return None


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
