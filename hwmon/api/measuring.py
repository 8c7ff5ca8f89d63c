"""hwmon.run, hwmon.attach and hwmon.watch."""

import contextlib
import operator
import os
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, Self, SupportsIndex

from hwmon.api.results import Path, Result
from hwmon.errors import UsageError
from hwmon.kernel.process import traceable_by_descendants
from hwmon.listener import Listener
from hwmon.options.cache_model import DEFAULT_CACHES
from hwmon.plan import FIRST_LOOK_SECONDS, EventRequest, Plan, Sampling, Triggers, parse_slowdown_limit
from hwmon.session.guardian.front import Front
from hwmon.session.measure import measure, planned_events
from hwmon.symbols.names.location import parse_exclusions, parse_location
from hwmon.triggers.engine_names import CHOICES

Names = str | Iterable[str]
Limit = float | str | None
Pids = int | Iterable[int]
Stream = Path | IO[Any] | int | None


def run(
    command: Sequence[Path],
    *,
    events: Names = (),
    functions: Names = (),
    exclude: Names = (),
    engine: str = "auto",
    slowdown_limit: Limit = None,
    simulate: bool = False,
    profile: bool = False,
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdout: Stream = None,
    stderr: Stream = None,
    repeat: int = 1,
) -> Result:
    """Run a command and return its counts, as `hwmon -e EVENTS -f FUNCTION -r REPEAT COMMAND` does.

    A command that fails, or a function that never ran, still gives a result: see its `exit` and `notes`.
    After `timeout` seconds counting ends and the command runs on. Raises HwmonError if it cannot measure.
    `simulate` and `profile` are --simulate and --profile.
    `stdout` and `stderr` take a path, an open file, a descriptor or subprocess.DEVNULL, and `stderr`
    also subprocess.STDOUT.
    """
    if isinstance(command, str | bytes) or not command:
        raise UsageError('The command must be a list of words, such as ["./prog", "512"].')
    if cwd is not None and not (os.path.isdir(cwd) and os.access(cwd, os.X_OK)):
        raise UsageError(f"cwd must be a directory that you can enter, and {os.fsdecode(cwd)!r} is not.")
    plan = plan_for(events, functions, exclude, engine, slowdown_limit, profile, timeout, simulate)._replace(
        command=tuple(map(os.fsdecode, command)),
        environment=dict(os.environ if env is None else env),
        repeat=_positive(repeat, "repeat"),
    )
    front = Front(Listener(), owns_process=False)
    if _is_path(stdout) or _is_path(stderr):
        planned_events(plan)  # A mistyped event must not cost the files their contents.
    with contextlib.ExitStack() as files:
        is_one_file = _is_path(stdout) and stdout == stderr
        streams = {"stdout": stdout, "stderr": subprocess.STDOUT if is_one_file else stderr}
        in_order = sorted(streams, key=lambda name: _is_path(streams[name]))
        front.surroundings = {"cwd": cwd} | {
            name: _descriptor(name, streams[name], files) for name in in_order
        }
        return Result(*measure(plan, Listener(), front=front))


def attach(
    pid: Pids,
    *,
    events: Names = (),
    functions: Names = (),
    exclude: Names = (),
    engine: str = "auto",
    slowdown_limit: Limit = None,
    profile: bool = False,
    timeout: float | None = None,
    children: bool = False,
) -> Result:
    """Count running processes until they exit or `timeout` seconds have passed. They are left running.

    With `profile`, the default timeout is 3 seconds.
    """
    if profile and timeout is None:
        timeout = FIRST_LOOK_SECONDS
    plan = plan_for(events, functions, exclude, engine, slowdown_limit, profile, timeout)
    return _measure_running(_attaching(plan, pid, children))


def watch(
    pid: Pids,
    *,
    events: Names = (),
    functions: Names = (),
    exclude: Names = (),
    engine: str = "auto",
    slowdown_limit: Limit = None,
    profile: bool = False,
    children: bool = False,
) -> "Watching":
    """Count running processes during a `with` block. Counting is on when the block starts."""
    plan = plan_for(events, functions, exclude, engine, slowdown_limit, profile)
    return Watching(_attaching(plan, pid, children))


class Watching:
    """What `watch` returns. A thread listens to the guardian while the block runs."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._outcome: Result | BaseException | None = None
        self._thread: threading.Thread | None = None

    @property
    def result(self) -> Result:
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        if self._thread or self._outcome is None:
            raise UsageError("The result of hwmon.watch is there once its `with` block has ended.")
        return self._outcome

    def __enter__(self) -> Self:
        if self._thread:
            raise UsageError("This watch is in use already. Call hwmon.watch again for another.")
        self._outcome = None
        self._front = Front(Listener(), owns_process=False)
        has_news = threading.Event()
        self._front.on_counting = has_news.set
        self._thread = threading.Thread(
            target=self._measure, args=[has_news], name="hwmon.watch", daemon=True
        )
        self._thread.start()
        try:
            has_news.wait()
            if isinstance(self._outcome, BaseException):
                raise self._outcome
        except BaseException:
            self._end()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._end()
        if kind is None and isinstance(self._outcome, BaseException):
            raise self._outcome

    def _measure(self, has_news: threading.Event) -> None:
        try:
            self._outcome = _measure_running(self._plan, self._front)
        except BaseException as error:
            self._outcome = error
        finally:
            has_news.set()

    def _end(self) -> None:
        while self._thread and self._thread.is_alive():
            self._front.stop()  # Again, in case the guardian was not there yet.
            self._thread.join(1)
        self._thread = None


def _measure_running(plan: Plan, front: Front | None = None) -> Result:
    """The guardian is our child, also where we are the target."""
    with traceable_by_descendants() if os.getpid() in plan.pids else contextlib.nullcontext():
        return Result(*measure(plan, Listener(), front=front))


def _triggers(functions: Names, exclude: Names, engine: str, slowdown_limit: Limit) -> Triggers:
    engine = engine.strip().lower()
    if engine not in CHOICES:
        raise UsageError(f"There is no engine {engine!r}. Choose from {', '.join(CHOICES)}.")
    try:
        limit = None if slowdown_limit is None else parse_slowdown_limit(str(slowdown_limit))
    except ValueError as error:
        raise UsageError(f"bad value {slowdown_limit!r} for slowdown_limit: {error}.") from None
    triggers = Triggers(_listed(functions), engine=engine, slowdown_limit=limit, exclude=_listed(exclude))
    parse_exclusions(triggers.exclude)
    if triggers.exclude and not any(parse_location(name).is_glob for name in _listed(functions)):
        raise UsageError(
            "exclude has no effect without a glob: a function that is named by itself is always counted. "
            'Give one, as in functions="program:*".'
        )
    return triggers


def plan_for(
    events: Names = (),
    functions: Names = (),
    exclude: Names = (),
    engine: str = "auto",
    slowdown_limit: Limit = None,
    profile: bool = False,
    timeout: float | None = None,
    simulate: bool = False,
) -> Plan:
    """What to count, without its target. As on the command line, what would be ignored is refused."""
    triggers = _triggers(functions, exclude, engine, slowdown_limit)
    if timeout is not None and not 0 < timeout < float("inf"):
        raise UsageError(f"The timeout must be a positive number of seconds, not {timeout}.")
    if profile and triggers.regions:
        raise UsageError(
            "profile cannot go with functions: it looks at the whole program. Run it first, and then give "
            "its result's profile.suggested as the functions."
        )
    if simulate and (triggers.engine != "auto" or slowdown_limit is not None or timeout is not None):
        raise UsageError(
            "simulate cannot go with engine, slowdown_limit or timeout: Valgrind counts every call of a "
            "whole command. Leave them out."
        )
    names = ",".join(_listed(events))
    return Plan(
        events=EventRequest((names,) if names else ()),
        triggers=triggers,
        sampling=Sampling(whole_program=True) if profile else None,
        aggregate=profile and not names,  # As with --profile, which then stops no thread.
        timeout=timeout,
        simulate=DEFAULT_CACHES if simulate else None,
    )


def _attaching(plan: Plan, pids: Pids, children: bool) -> Plan:
    given = list(pids) if isinstance(pids, Iterable) and not isinstance(pids, str | bytes) else [pids]
    if not given:
        raise UsageError("The list of PIDs is empty.")
    return plan._replace(pids=tuple(_positive(pid, "A PID") for pid in given), children=children)


def _positive(value: object, what: str) -> int:
    if not isinstance(value, SupportsIndex) or operator.index(value) <= 0:
        raise UsageError(f"{what} is a positive whole number, not {value!r}.")
    return operator.index(value)


def _listed(names: Names) -> tuple[str, ...]:
    stripped = (name.strip() for name in ([names] if isinstance(names, str) else names))
    return tuple(dict.fromkeys(filter(None, stripped)))


def _is_path(stream: Stream) -> bool:
    return isinstance(stream, str | os.PathLike)


def _descriptor(name: str, stream: Stream, files: contextlib.ExitStack) -> int | None:
    """As subprocess takes it."""
    if stream is None or stream == subprocess.DEVNULL or (name, stream) == ("stderr", subprocess.STDOUT):
        return stream if isinstance(stream, int) else None
    if isinstance(stream, str | os.PathLike):
        try:
            return files.enter_context(open(stream, "wb")).fileno()
        except OSError as error:
            raise UsageError(f"cannot write {name} to {os.fsdecode(stream)}: {error.strerror}.") from None
    with contextlib.suppress(OSError, ValueError, AttributeError):
        if not isinstance(stream, int):
            stream.flush()
            stream = stream.fileno()
        os.fstat(stream)
        return stream
    raise UsageError(
        f"{name} must be a path, an open file, a descriptor or subprocess.DEVNULL. A result holds no "
        "output, so to capture it, give a tempfile.TemporaryFile()."
    )
