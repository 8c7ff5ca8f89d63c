"""Never a silent zero: say why a location is not there, or why a trigger did not fire."""

import contextlib
from collections.abc import Callable, Iterator, Set

from hwmon.errors import CannotMeasureError
from hwmon.listener import NoteLog
from hwmon.plan import Plan
from hwmon.result import NEVER_FIRED, Note
from hwmon.symbols.names.location import Location
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.slow_work import CutShortError
from hwmon.triggers.engine_names import PATCH_ENGINE, TRAP_ENGINE
from hwmon.triggers.finder import Finder, RegionRequest

_NOT_WATCHED = ("thread-not-counted", "hidden-task")
_BRINGING_CODE = (
    *("execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe", "fexecve"),
    *("posix_spawn", "posix_spawnp", "dlopen", "dlmopen"),
)
_LOOKING = "Looking for similar names"
_SYSTEM_DIRECTORIES = ("/usr/", "/bin/", "/sbin/")


class NeverFired:
    def __init__(self, plan: Plan, finder: Finder, log: NoteLog) -> None:
        self._plan, self._finder, self._log = plan, finder, log
        self._likeliest: ProcessImage | None = None

    def check(self, image: ProcessImage) -> None:
        """Call it when a program's libraries are loaded. For the first, it tells at once what is missing."""
        first = self._likeliest is None
        # Among a shell, env and the user's own program, it is the last that the user means.
        if not self._likeliest or _is_system_program(self._likeliest) or not _is_system_program(image):
            self._likeliest = image
        if first:
            with contextlib.suppress(CutShortError), image.work.watched(_LOOKING):
                self._tell_what_is_missing(image)

    def _tell_what_is_missing(self, image: ProcessImage) -> None:
        for location in self._absent():
            if location.names_program(image.program):
                raise CannotMeasureError(self._why_missing(location))
            if self._may_come_later(image, location) and not self._finder.selection.why_empty(location):
                with image.work.unwatched():
                    self._log.story(
                        f"{location.text} is not in {image.program}; an exec or a dlopen may bring it"
                    )
            else:
                waiting = f"{self._why_missing(location)} hwmon keeps looking, in case it is loaded later."
                image.work.tell(Note("not-found-yet", waiting))

    def _may_come_later(self, image: ProcessImage, location: Location) -> bool:
        """As behind env, a shell, mpirun or Python. A running server has loaded what it will load."""
        if self._plan.pids:
            return location.object is not None
        return image.uses(_BRINGING_CODE) or location.object is not None

    def any_absent(self) -> bool:
        return any(self._absent())

    def any_glob(self) -> bool:
        return any(location.is_glob for location in self._locations())

    def explain(self, fired: Set[str | None], breakpoints_work: Callable[[], bool]) -> Iterator[Note]:
        for request in self._finder.requests:
            absent = [location for location in request.locations if location not in self._finder.found]
            if absent:
                causes = (self._why_missing(location) for location in absent)
                yield Note(NEVER_FIRED, " ".join(causes), request.name)
            elif fired.isdisjoint(self._finder.names[request.position]):
                yield Note(NEVER_FIRED, self._why_no_calls(request, breakpoints_work), request.name)

    def _locations(self) -> list[Location]:
        return [location for request in self._finder.requests for location in request.locations]

    def _absent(self) -> list[Location]:
        return [location for location in self._locations() if location not in self._finder.found]

    def _why_missing(self, location: Location) -> str:
        if self._likeliest is None:
            return f"{location.text} was not found: no program that hwmon could watch got past loading."
        return self._finder.selection.why_empty(location) or self._likeliest.why_missing(location)

    def _why_no_calls(self, request: RegionRequest, breakpoints_work: Callable[[], bool]) -> str:
        if self._finder.is_incomplete(request) or any(note.code in _NOT_WATCHED for note in self._log.notes):
            return f"No call of {request.name} was counted, but hwmon could not watch it everywhere."
        return f"{request.name} never fired. {self._why(request, breakpoints_work)}"

    def _why(self, request: RegionRequest, breakpoints_work: Callable[[], bool]) -> str:
        plan, span, location = self._plan, request.span, request.locations[0]
        if plan.triggers.engine not in (TRAP_ENGINE, PATCH_ENGINE) and not breakpoints_work():
            return "This machine accepts hardware breakpoints but does not fire them. Use --engine software."
        kind = "data" if span and span.access else "code"
        causes = [
            "No instruction of the program made such an access; those of system calls are not seen."
            if kind == "data"
            else self._finder.found[location].why_unreached(location)
        ]
        if span and not span.follow:
            causes.append(f"Only the first task was watched: add --trigger-{kind}-follow for the others.")
        if not (plan.follow.pthread and plan.follow.fork and plan.follow.vfork and plan.follow.exec):
            causes.append("Not every task was followed: try --follow-all.")
        if plan.triggers.skip_calls:
            causes.append(f"Each thread's first {plan.triggers.skip_calls} calls were skipped.")
        if plan.gate.delay or not plan.gate.start or plan.gate.control:
            causes.append("Calls made while counting was off are left out.")
        if plan.pids:
            causes.append(
                "A call that began before hwmon attached is not seen: name a function that it calls."
            )
        return " ".join(causes)


def _is_system_program(image: ProcessImage) -> bool:
    return image.program.startswith(_SYSTEM_DIRECTORIES)
