"""Whether a region may hand out OpenMP work that is not its own code, judged from the calls in its code.

Breakpoints count a worker only in the region's own bodies, and a stop at each team or task would cost too
much. Whatever cannot be followed here, such as a call through a pointer, may hand out work.
"""

import re
from collections.abc import Iterable, Set
from typing import NamedTuple

from hwmon.kernel.arch import arch
from hwmon.kernel.editor import Editor
from hwmon.kernel.moved import Effect
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.code.instructions import Body
from hwmon.symbols.code.references import addresses_used
from hwmon.symbols.decoding.model import Instruction
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.process.loading import Loaded
from hwmon.triggers import library_functions
from hwmon.triggers.parallel.roles import OPENMP_PREFIXES, Role, openmp_role
from hwmon.triggers.patch import planning
from hwmon.triggers.patch.planning import CannotPatchError, Piece
from hwmon.triggers.patch.planning.callees import callee_names
from hwmon.triggers.patch.planning.listing import listing_of
from hwmon.triggers.rules import Rule

_MOST_FUNCTIONS = 100
_INNERMOST_FRAMES = 4096
"""Bytes of stack. pthread_create takes a tenth of that."""
_WITHOUT_OPENMP = re.compile(r"ld-|lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|gfortran|mpi\w*)[.-]")


class _Calls(NamedTuple):
    """What some code calls. `bodies` are the OpenMP bodies whose address it takes."""

    in_file: frozenset[int]
    imported: frozenset[str]
    hands_out_work: bool
    bodies: frozenset[int]


class _CannotTellError(Exception):
    pass


def is_starting_a_worker(image: ProcessImage, memory: Editor, parent: Tracee) -> bool:
    """Whether an OpenMP runtime may be among the callers of a thread that has stopped in clone()."""
    runtimes = set(map(image.holder, image.addresses_of(library_functions.OPENMP_SIGNS)))
    if not runtimes:
        return False
    try:
        sp = parent.registers()[arch.SP]
    except OSError:
        return True
    stack = memory.read(sp, _INNERMOST_FRAMES)
    words = memoryview(stack[: len(stack) // 8 * 8]).cast("Q")
    return not stack or any(image.holder(word) in runtimes for word in set(words))


def may_lose_workers(image: ProcessImage, rule: Rule) -> bool:
    """No engine takes a span to the workers, so a span loses none."""
    try:
        return rule.stops is None and _reaches_other_bodies(image, rule)
    except (_CannotTellError, CannotPatchError, *DAMAGE):
        return True


def _reaches_other_bodies(image: ProcessImage, rule: Rule) -> bool:
    own = {start.site.address for start in rule.starts if start.site and start.site.kind == "openmp"}
    waiting: list[tuple[int, frozenset[int] | None]] = [
        (start.site.address, None if start.exits is None else frozenset(start.site.exits))
        for start in rule.starts
        if start.site
    ]
    seen = {address for address, _ in waiting}
    most = len(seen) + _MOST_FUNCTIONS
    for address, exits in waiting:
        if not (loaded := image.holder(address)) or len(seen) > most:
            raise _CannotTellError
        calls = _calls_from(loaded, address, exits)
        if calls.hands_out_work and not (own and own.issuperset(map(loaded.in_process, calls.bodies))):
            return True
        callees = {*map(loaded.in_process, calls.in_file), *_definitions(image, calls.imported)}
        waiting += ((callee, None) for callee in callees - seen)
        seen |= callees
    return False


def _definitions(image: ProcessImage, names: Set[str]) -> Iterable[int]:
    for address in image.addresses_of(names) if names else ():
        if (loaded := image.holder(address)) and not _WITHOUT_OPENMP.match(loaded.binary.name):
            yield address


def _calls_from(loaded: Loaded, address: int, exits: frozenset[int] | None) -> _Calls:
    """The calls of a function or, with `exits`, of an inlined copy."""
    binary = loaded.binary
    start = loaded.in_file(address)
    piece = planning.piece_at(binary, start)
    if exits is None:
        return _calls_of_piece(binary, piece)
    listing = listing_of(binary, piece)
    ends = set(map(loaded.in_file, exits))
    steps: dict[int, Instruction] = {}
    waiting = [start]
    for at in waiting:
        if at in listing.index and at not in steps and (at == start or at not in ends):
            step = steps[at] = listing.steps[listing.index[at]]
            if step.is_branch and step.target is None:  # Any of the function may be a case of this switch.
                return _calls_of_piece(binary, piece)
            waiting += [step.end] if step.falls_through else []
            waiting += [step.target] if step.is_branch and step.target else []
    return _calls_among(binary, piece, steps)


@per_binary
def _calls_of_piece(binary: Binary, piece: Piece) -> _Calls:
    return _calls_among(binary, piece, {step.address: step for step in listing_of(binary, piece).steps})


def _calls_among(binary: Binary, piece: Piece, steps: dict[int, Instruction]) -> _Calls:
    in_file: set[int] = set()
    imported: set[str] = set()
    roles: set[Role] = set()
    leaving = planning.exits_of(binary, piece).jumps
    for step in steps.values():
        is_tail_call = step.is_branch and step.target and not piece.start <= step.target < piece.end
        if not (step.effect is Effect.CALL or is_tail_call or step.address in leaving):
            continue
        names = callee_names(binary, step)
        of_runtime = {openmp_role(name) for name in names if name.startswith(OPENMP_PREFIXES)}
        if of_runtime - {Role.UNKNOWN}:
            roles |= of_runtime
        elif step.target and not planning.is_plt(binary, planning.piece_at(binary, step.target)):
            in_file.add(step.target)
        elif names:
            imported.update(names)
        else:
            raise _CannotTellError
    hands_out_work = any(role.hands_out_work for role in roles)
    used = addresses_used(binary, Body(piece.start, steps, is_complete=True)) if hands_out_work else ()
    bodies = frozenset(address for _, address in used if address in binary.openmp_bodies)
    return _Calls(frozenset(in_file), frozenset(imported), hands_out_work, bodies)
