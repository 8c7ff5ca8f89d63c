"""Which regions run slower because a debug register is armed.

Code in the cache line of an execute breakpoint runs slower although it never hits: a loop took 11 times as
long on AMD Zen 3, and 1.5 times on an Intel Xeon. Trap instructions and watchpoints have no such effect.
"""

from collections.abc import Iterable
from contextlib import suppress

from hwmon.kernel.ptrace import Point
from hwmon.symbols.code import loops
from hwmon.symbols.code.loops import Callees, Neighbour
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers.rules import Rule

_UNKNOWN = Callees(frozenset(), frozenset(), are_all=False)


class SlowLoops:
    """The loops that one set of rules may slow, at the process's addresses.

    It errs on the side of calling a region slowed.
    """

    def __init__(self, image: ProcessImage, rules: Iterable[Rule]) -> None:
        self._image = image
        always_armed = (rule for rule in rules if rule.limit is None and not rule.first_task_only)
        self._entries = [s.point for rule in always_armed for s in rule.starts if s.exits is None]
        """A loop that calls one of these pays for a hit in each round, and hwmon accounts for that."""
        self._neighbours: dict[Point, list[Neighbour]] = {}
        self._slows: dict[tuple[str, Point, bool], bool] = {}
        self._is_better_unwatched: dict[str, bool] = {}

    def neighbours(self, point: Point) -> list[Neighbour]:
        if point not in self._neighbours:
            self._neighbours[point] = found = []
            if isinstance(point, int) and (loaded := self._image.holder(point)):
                watched = {loaded.in_file(entry) for entry in self._entries if isinstance(entry, int)}
                with suppress(*DAMAGE):
                    for function, has_loop in loops.neighbours(loaded.binary, loaded.in_file(point), watched):
                        moved = function._replace(address=loaded.in_process(function.address))
                        found.append(Neighbour(moved, has_loop))
        return self._neighbours[point]

    def has_read(self, point: Point) -> bool:
        return point in self._neighbours

    def is_beside_a_loop(self, point: Point) -> bool:
        return any(neighbour.has_loop for neighbour in self.neighbours(point))

    def slows(self, rule: Rule, point: Point, is_its_return_address: bool = False) -> bool:
        """Whether a breakpoint at the point may slow a call of the region."""
        key = rule.name, point, is_its_return_address
        if key not in self._slows:
            self._slows[key] = any(
                self._repeats(rule, neighbour, point, is_its_return_address)
                for neighbour in self.neighbours(point)
            )
        return self._slows[key]

    def is_better_unwatched(self, rule: Rule) -> bool:
        """Whether the region's entries slow it, and only a signal handler could enter it during a call."""
        if rule.name not in self._is_better_unwatched:
            is_slowed = any(self.slows(rule, start.point) for start in rule.starts)
            self._is_better_unwatched[rule.name] = is_slowed and self._cannot_reenter(rule)
        return self._is_better_unwatched[rule.name]

    def is_spared_by_stops(self, rule: Rule) -> bool:
        """Whether an engine that stops the thread can keep the region's own entries from slowing it."""
        return self._cannot_reenter(rule) or not any(self.slows(rule, start.point) for start in rule.starts)

    def _cannot_reenter(self, rule: Rule) -> bool:
        entries = {start.point for start in rule.starts}
        called = (callees_at(self._image, entry) for entry in entries)
        are_calls = all(start.exits is None for start in rule.starts)
        return are_calls and all(
            callees.are_all and entries.isdisjoint(callees.reached) for callees in called
        )

    def _repeats(self, rule: Rule, neighbour: Neighbour, point: Point, is_its_return_address: bool) -> bool:
        """Whether a call of the region may run the neighbour's part of the line over and over."""
        function, has_loop = neighbour
        holds_point = isinstance(point, int) and 0 <= point - function.address < function.size
        if has_loop and (rule.open_at_birth or any(start.exits is not None for start in rule.starts)):
            return True  # A span or an inlined copy may run any code.
        for start in rule.starts:
            callees = callees_at(self._image, start.point)
            is_known_to_run = function.address == start.point or function.address in callees.reached
            is_its_caller = is_its_return_address and holds_point
            if has_loop and (is_known_to_run or not (callees.are_all or is_its_caller)):
                return True
            if function.address in callees.repeated and not holds_point:  # Otherwise each round is a hit.
                return True
        return False


def callees_at(image: ProcessImage, point: Point) -> Callees:
    """What the function that holds the point calls, at the process's addresses."""
    if isinstance(point, int) and (loaded := image.holder(point)):
        with suppress(*DAMAGE):
            if function := loaded.binary.function_at(loaded.in_file(point)):
                reached, repeated, are_all = loops.callees(loaded.binary, function)
                return Callees(
                    frozenset(map(loaded.in_process, reached)),
                    frozenset(map(loaded.in_process, repeated)),
                    are_all and function.address == loaded.in_file(point),
                )
    return _UNKNOWN
