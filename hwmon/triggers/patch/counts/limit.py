"""What the runtime is told of the slowdown limit. runtime/source/limit.h keeps to it."""

from hwmon.kernel import libc, procfs
from hwmon.kernel.built.runtime_types import C, CLimit
from hwmon.plan import FREE_NS, NO_LIMIT, Plan
from hwmon.symbols.names.location import parse_location

_FOR_LOST_OVERLAP = 1.5
"""A probe also keeps the program's own work from overlapping, which no trial can price."""
_ROOMY_ADDRESS_SPACE = 100 * C.BLOCK_SIZE_WITH_SLOTS


def block_size(plan: Plan, tid: int) -> int:
    """Without slots, calls that are only counted cost more."""
    has_limit = plan.slowdown_limit(is_named=False) != NO_LIMIT
    may_apply = plan.slowdown_limit(is_named=True) != NO_LIMIT or plan.triggers.chosen or has_glob(plan)
    is_tight = 0 < procfs.soft_limit(tid, "address space") < _ROOMY_ADDRESS_SPACE
    has_slots = libc.MACHINE == "x86_64" and has_limit and may_apply and not is_tight
    return C.BLOCK_SIZE_WITH_SLOTS if has_slots else C.BLOCK_SIZE


def has_glob(plan: Plan) -> bool:
    return any(isinstance(name, str) and parse_location(name).is_glob for name in plan.triggers.regions)


def start(limit: CLimit, plan: Plan, call_ns: float, credit: int) -> None:
    """Fill in the limit of a thread that is about to run."""
    if (percent := plan.slowdown_limit(is_named=False)) != NO_LIMIT:
        limit.share = round(percent / 100 * C.WHOLE_SHARE)
        limit.call_ns = round(call_ns * _FOR_LOST_OVERLAP)
        limit.credit = credit
        limit.most_credit = FREE_NS
