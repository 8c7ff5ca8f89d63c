"""From a stack to the path that its user would tell: the program's calls, without the runtimes' insides."""

import re
from typing import NamedTuple

from hwmon.result import KERNEL, OPENMP_BARRIER, UNKNOWN
from hwmon.session.sampling.libraries import is_c_library, is_openmp_runtime, is_thread_start
from hwmon.session.sampling.results.names import PlaceNames
from hwmon.session.sampling.taking.reasons import FUTEX
from hwmon.symbols.unwinding.places import CodePlace, Stack
from hwmon.triggers.parallel.roles import Role, mpi_operation, mpi_role, openmp_role

BETWEEN_REGIONS = "[OpenMP workers between regions]"
_CONDITION = re.compile(
    r"cond|barrier|join|park|notesleep|futexsleep|latch|future|recv|atomic_wait|once", re.I
)
_LOCK = re.compile(r"(?<![bc])(?<!un)lock|mutex|(?<![a-z])sem(?![a-z])|semaphore", re.I)
_CALLERS_CHECKED = 6
_TEAM_ROLES = (Role.GNU_TEAM, Role.GNU_TEAM_START, Role.GNU_TEAM_END, Role.LLVM_TEAM)
_OPENMP_WAITS = {Role.WAIT: "condition", Role.POLL: "condition", Role.LOCK: "lock"}


class PathStep(NamedTuple):
    """One step of a path."""

    name: str
    object: str
    inlined: bool = False
    is_unnamed: bool = False


class CallPath(NamedTuple):
    """Outermost first. `waits` is the cause, if it ends in a wait of OpenMP or MPI, spinning or asleep."""

    calls: tuple[PathStep, ...]
    waits: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(call.name for call in self.calls)

    def up_to_the_c_library(self) -> "CallPath":
        """This path without the C library's own calls, so that it ends with the one that the program made."""
        end = len(self.calls)
        while end > 1 and all(is_c_library(call.object) for call in self.calls[end - 2 : end]):
            end -= 1
        return self._replace(calls=self.calls[:end]) if end > 1 else self

    def cause(self, recorded: str) -> str:
        """The field of `WallSplit` for time that was recorded under that cause."""
        if recorded in ("runnable", "lock"):
            return recorded
        if self.waits:
            return self.waits
        return _futex_cause(self.calls) if recorded == FUTEX else recorded


class _Frame(NamedTuple):
    """The calls at one place. `mpi` is its symbol, if that is a function of MPI."""

    calls: tuple[PathStep, ...]
    is_runtime: bool
    is_body: bool
    mpi: str


class Paths:
    def __init__(self, names: PlaceNames) -> None:
        self._names = names
        self._frames: dict[CodePlace, _Frame] = {}
        self._paths: dict[Stack, CallPath] = {}

    def of(self, stack: Stack) -> CallPath:
        if (path := self._paths.get(stack)) is None:
            path = self._paths[stack] = self._path(stack)
        return path

    def _path(self, stack: Stack) -> CallPath:
        calls: list[PathStep] = []
        entered: CodePlace | None = None
        """Where the OpenMP runtime was entered, while it has not called the program back."""
        for place in reversed(stack):
            frame = self._frames.get(place) or self._frame(place)
            if frame.mpi:
                return _in_mpi(calls, frame)
            if frame.is_runtime or (entered and is_c_library(place.object)):
                entered = entered or place
                continue
            entered = None
            own = frame.calls[0]
            is_repeated = calls and calls[-1].name == own.name and (frame.is_body or own.name[0] == "[")
            calls += frame.calls[1:] if is_repeated else frame.calls
        return self._in_openmp(calls, entered) if entered else CallPath(tuple(calls))

    def _frame(self, place: CodePlace) -> _Frame:
        named = self._names.of[place]
        symbol = named.symbol
        inlined = named.inlined
        if inlined[:1] == (named.function,) and symbol and "." in symbol.name:  # A clone, such as f.part.0.
            inlined = inlined[1:]
        calls = (
            PathStep(named.label, named.object, is_unnamed=named.function == UNKNOWN),
            *(PathStep(name, named.object, True) for name in inlined),
        )
        is_body = bool(symbol and place.binary and place.binary.is_openmp_body(symbol))
        is_mpi = symbol and mpi_operation(symbol.name) and mpi_role(symbol.name) is not Role.UNKNOWN
        frame = _Frame(
            calls, is_openmp_runtime(place.object), is_body, symbol.name if symbol and is_mpi else ""
        )
        self._frames[place] = frame
        return frame

    def _in_openmp(self, calls: list[PathStep], entered: CodePlace) -> CallPath:
        named = self._names.of[entered]
        role = openmp_role(named.symbol.name) if named.symbol else Role.UNKNOWN
        waits: str | None
        if calls and all(is_thread_start(call.object) for call in calls):
            name = BETWEEN_REGIONS
            waits = "condition"
        elif role is Role.UNKNOWN or role in _TEAM_ROLES:
            name = OPENMP_BARRIER
            waits = "condition"
        else:
            name = named.label
            waits = _OPENMP_WAITS.get(role)
        return CallPath((*calls, PathStep(name, named.object)), waits)


def _in_mpi(calls: list[PathStep], frame: _Frame) -> CallPath:
    """A path that ends in a call of MPI. The library's symbols name PMPI_Send before MPI_Send."""
    call = frame.calls[0]._replace(name=re.sub("^[Pp](?=MPI|mpi)", "", frame.calls[0].name))
    waits = None
    if mpi_role(frame.mpi) in (Role.WAIT, Role.POLL):
        waits = "io" if mpi_operation(frame.mpi).startswith("file_") else "condition"
    return CallPath((*calls, call), waits)


def _futex_cause(calls: tuple[PathStep, ...]) -> str:
    """Whether a futex is a lock or a condition, by the innermost caller whose name says so.

    In a stripped C library, neither a join nor a semaphore has such a name.
    """
    for call in reversed(calls[-_CALLERS_CHECKED:]):
        name = "::".join(re.sub("<.*>", "", call.name).split("::")[-2:])
        if call.object in (KERNEL, UNKNOWN) or name.startswith("["):
            continue
        if _CONDITION.search(name):
            return "condition"
        if _LOCK.search(name):
            return "lock"
    return "condition"
