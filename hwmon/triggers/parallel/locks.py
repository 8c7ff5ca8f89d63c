"""Where a lock waits. To time the taking of a free one would make it several times slower."""

from collections.abc import Collection
from contextlib import suppress

from hwmon.kernel.moved import Effect
from hwmon.symbols.binary import Binary, per_binary
from hwmon.triggers.patch import planning
from hwmon.triggers.patch.planning import CannotPatchError
from hwmon.triggers.patch.planning.callees import callee_names
from hwmon.triggers.patch.planning.listing import listing_of

_LLVM_LOCK = "__kmp_acquire_queuing_lock"
_LLVM_WAIT = "__kmp_wait_4"
_CALLS_DEEP = 2


def may_choose_locks(imported: Collection[str], environment: Collection[bytes]) -> bool:
    """Whether libomp may be told to use other locks than its queuing ones."""
    return any("_with_hint" in name or name.startswith("kmp_set_defaults") for name in imported) or any(
        variable.startswith(b"KMP_LOCK_KIND=") for variable in environment
    )


def waiting_parts(binary: Binary, lock: int, has_default_locks: bool) -> list[int]:
    """The functions in which a call of `lock` does all of its waiting. At worst that is `lock` itself."""
    with suppress(CannotPatchError):
        if has_default_locks and (found := _queue_wait(binary)):
            return [found]
        return _slow_paths(binary, lock) or [lock]
    return [lock]


def _slow_paths(binary: Binary, lock: int) -> list[int]:
    """libgomp tries once, and jumps to another function if that fails."""
    piece = planning.piece_at(binary, lock)
    exits = planning.exits_of(binary, piece)
    for step in listing_of(binary, piece).steps:
        is_loop = step.is_branch and step.target is not None and piece.start <= step.target <= step.address
        if is_loop or step.effect is Effect.CALL or step.mnemonic in ("syscall", "svc"):
            return []
    are_functions = all(planning.piece_at(binary, target).start == target for target in exits.leads_to)
    return list(exits.leads_to) if are_functions and not exits.jumps else []


@per_binary
def _queue_wait(binary: Binary) -> int | None:
    """The function in which libomp's queuing lock waits for its turn, unless this build has inlined it."""
    callers = _named(binary, _LLVM_LOCK)
    for _ in range(_CALLS_DEEP):
        listings = (listing_of(binary, planning.piece_at(binary, caller)) for caller in callers)
        calls = [
            step
            for each in listings
            for step in each.transfers
            if step.target and not each.holds(step.target)
        ]
        if any(_LLVM_WAIT in callee_names(binary, call) for call in calls):
            return next(iter(_named(binary, _LLVM_WAIT)), None)
        callers = {call.target for call in calls if call.target}
    return None


def _named(binary: Binary, name: str) -> set[int]:
    return {symbol.address for table in binary.own_tables for symbol in table.named(name)}
