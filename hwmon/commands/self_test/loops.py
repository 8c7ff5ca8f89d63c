"""The loops of program/, and what one round of each must count."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Cost(NamedTuple):
    """What a round costs by construction, and the range in which a sound counter may put it."""

    expected: float
    least: float
    most: float


class Loop(NamedTuple):
    """`name` is the function's."""

    name: str
    rounds: int
    costs: Mapping[str, Cost]


def _about(expected: float, tolerance: float) -> Cost:
    return Cost(expected, expected * (1 - tolerance), expected * (1 + tolerance))


def _none(most: float) -> Cost:
    """A loop without the event shows a counter that counts something else."""
    return Cost(0, 0, most)


def _each(events: Iterable[str], cost: Cost) -> dict[str, Cost]:
    return dict.fromkeys(events, cost)


_INSTRUCTIONS = ("instructions", "PAPI_TOT_INS")
_CYCLES = ("cycles", "PAPI_TOT_CYC")
_BRANCHES = ("branches", "PAPI_BR_INS")
_MISPREDICTIONS = ("branch-misses", "PAPI_BR_MSP")
_LOADS = ("L1-dcache-loads", "PAPI_LD_INS")
_STORES = ("L1-dcache-stores", "PAPI_SR_INS")
_L1_MISSES = ("L1-dcache-load-misses", "PAPI_L1_DCM", "PAPI_L1_LDM")
_L2_MISSES = ("PAPI_L2_DCM", "PAPI_L2_LDM", "PAPI_L2_TCM")
_LAST_LEVEL_MISSES = ("LLC-load-misses", "PAPI_L3_TCM")
# Their level depends on the CPU, but a read from memory reaches every level, and one from L1 misses none.
_ANY_ACCESSES = ("cache-references", "LLC-loads", "PAPI_L3_TCA")
_ANY_MISSES = (*_L1_MISSES, *_L2_MISSES, *_LAST_LEVEL_MISSES, "cache-misses")
_FAULTS = ("page-faults", "minor-faults")

# A cache that does not evict its oldest line keeps some of a chain. Prefetches and page walks add misses.
_ONE_MISS = Cost(1, 0.5, 4)

LOOPS = (
    Loop(
        "rotate_bits",
        1_000_000,
        _each(_INSTRUCTIONS, _about(10, 0.01))
        | _each(_CYCLES, Cost(8, 7.5, 40))  # A rotation may take more than a cycle, and a core be shared.
        | _each(_BRANCHES, _about(1, 0.01))
        | _each((*_MISPREDICTIONS, *_LOADS, *_STORES), _none(0.01))
        | _each(_FAULTS, _none(0)),
    ),
    Loop(
        "branch_at_random",
        1_000_000,
        # Some CPUs also count the branches of the path that they guessed wrongly.
        _each(_MISPREDICTIONS, Cost(0.5, 0.4, 1)),
    ),
    Loop("read_from_l1", 1_000_000, _each(_LOADS, _about(1, 0.05)) | _each(_ANY_MISSES, _none(0.05))),
    Loop(
        "read_from_l2",
        1_000_000,
        # Where the kernel puts the pages decides how evenly they fill a small L2.
        _each((*_L1_MISSES, "PAPI_L2_TCA"), _ONE_MISS)
        | _each((*_L2_MISSES, *_LAST_LEVEL_MISSES), _none(0.45)),
    ),
    Loop("read_from_memory", 32_768, _each((*_ANY_MISSES, *_ANY_ACCESSES), _ONE_MISS)),
    Loop("write_to_l1", 1_000_000, _each(_STORES, _about(1, 0.05))),
    Loop(
        "add_doubles",
        1_000_000,
        _each(("PAPI_DP_OPS", "PAPI_FP_OPS"), _about(3, 0.02)) | {"PAPI_SP_OPS": _none(0.01)},
    ),
    Loop(
        "add_singles",
        1_000_000,
        _each(("PAPI_SP_OPS", "PAPI_FP_OPS"), _about(5, 0.02)) | {"PAPI_DP_OPS": _none(0.01)},
    ),
    Loop("touch_pages", 1000, _each(_FAULTS, _about(1, 0))),
)

EVENTS = tuple(dict.fromkeys(event for loop in LOOPS for event in loop.costs))
