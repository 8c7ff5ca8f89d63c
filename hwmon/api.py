"""hwmon.run and hwmon.attach."""

import os
from collections.abc import Iterable, Mapping, Sequence

from hwmon.errors import UsageError
from hwmon.listener import Listener
from hwmon.plan import EventRequest, Plan, Triggers
from hwmon.result import Result
from hwmon.session.measure import measure
from hwmon.triggers.engines.registry import CHOICES

Names = str | Iterable[str]


def run(
    command: Sequence[str | os.PathLike[str]],
    *,
    events: Names = (),
    functions: Names = (),
    engine: str = "auto",
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
) -> Result:
    """Run a command and return its counts, as `hwmon -e EVENTS -f FUNCTION COMMAND` does.

    A command that fails, or a function that never ran, still gives a result: see its `exit` and `notes`.
    After `timeout` seconds counting ends and the command runs on. Raises HwmonError if it cannot measure.
    """
    if isinstance(command, str | bytes) or not command:
        raise UsageError('The command must be a list of words, such as ["./prog", "512"].')
    plan = _plan(events, functions, engine, timeout)
    environment = dict(os.environ if env is None else env)
    return measure(
        plan._replace(command=tuple(map(os.fsdecode, command)), environment=environment), Listener()
    )


def attach(
    pid: int,
    *,
    events: Names = (),
    functions: Names = (),
    engine: str = "auto",
    timeout: float | None = None,
) -> Result:
    """Count a running process until it exits or `timeout` seconds have passed. It is left running."""
    if pid <= 0:
        raise UsageError(f"A PID is a positive number, not {pid}.")
    return measure(_plan(events, functions, engine, timeout)._replace(pid=pid), Listener())


def _plan(events: Names, functions: Names, engine: str, timeout: float | None) -> Plan:
    engine = engine.strip().lower()
    if engine not in CHOICES:
        raise UsageError(f"There is no engine {engine!r}. Choose from {', '.join(CHOICES)}.")
    if timeout is not None and not 0 < timeout < float("inf"):
        raise UsageError(f"The timeout must be a positive number of seconds, not {timeout}.")
    names = ",".join(_listed(events))
    triggers = Triggers(_listed(functions), engine=engine)
    return Plan(events=EventRequest((names,) if names else ()), triggers=triggers, timeout=timeout)


def _listed(names: Names) -> tuple[str, ...]:
    stripped = (name.strip() for name in ([names] if isinstance(names, str) else names))
    return tuple(dict.fromkeys(filter(None, stripped)))
