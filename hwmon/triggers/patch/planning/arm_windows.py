"""Choose where the jumps go in an arm64 piece. Any instruction has room for one."""

from hwmon.kernel.aarch64.displace import can_move
from hwmon.kernel.moved import Effect, Moved
from hwmon.symbols.code.graph import reach
from hwmon.triggers.patch.planning.exits import ARM_LANDINGS
from hwmon.triggers.patch.planning.listing import Listing
from hwmon.triggers.patch.planning.pieces import CannotPatchError
from hwmon.triggers.patch.stubs.model import Window

_EXCLUSIVE_LOADS, _EXCLUSIVE_STORES = ("ldxr", "ldaxr", "ldxp", "ldaxp"), ("stxr", "stlxr", "stxp", "stlxp")
_SIGNING = ("paciasp", "pacibsp")


def plan(listing: Listing, points: frozenset[int]) -> tuple[Window, ...]:
    if inside := points & _exclusive_sequences(listing):
        raise CannotPatchError(f"its instruction at {min(inside):#x} is part of an atomic sequence")
    windows = []
    for point in sorted(points):
        step = listing.steps[listing.index[point]]
        code = listing.bytes_at(point, point + 4)
        # Signing marks a branch target only at a function's start.
        is_landing = code in ARM_LANDINGS and (step.mnemonic not in _SIGNING or point == listing.piece.start)
        is_fixed = is_landing or step.effect is Effect.TRAP or step.mnemonic in ("svc", ".byte")
        if is_fixed or not can_move(int.from_bytes(code, "little")):
            raise CannotPatchError(f"its {step.mnemonic} instruction at {point:#x} cannot be moved")
        windows.append(Window(point, point + 4, code, (Moved(point, code),), listing.piece.start, point))
    return tuple(windows)


def _exclusive_sequences(listing: Listing) -> set[int]:
    """From each exclusive load to its store. A probe's own stores in between could fail it for ever."""
    loads = [step.address for step in listing.steps if step.mnemonic.startswith(_EXCLUSIVE_LOADS)]
    if not loads:
        return set()
    stores = {step.address for step in listing.steps if step.mnemonic.startswith(_EXCLUSIVE_STORES)}

    def successors(address: int) -> list[int]:
        step = listing.steps[listing.index[address]]
        targets = (step.end if step.falls_through else None, step.target if step.is_branch else None)
        return [target for target in targets if target is not None and listing.holds(target)]

    predecessors: dict[int, list[int]] = {address: [] for address in reach(loads, successors, stores)}
    for address in predecessors.keys() - stores:
        for successor in successors(address):
            predecessors[successor].append(address)
    return set(reach(stores & predecessors.keys(), predecessors.__getitem__, loads))
