"""The built-in ratios, recognised from event names alone so that saved results get them too."""

from collections.abc import Iterable
from typing import NamedTuple

from hwmon.events import syntax
from hwmon.events.sources import generic

_SYNONYMS = {
    "papi_tot_ins": "instructions",
    "inst_retired": "instructions",
    "inst_retired.any": "instructions",
    "inst_retired.any_p": "instructions",
    "instructions_retired": "instructions",
    "retired_instructions": "instructions",
    "papi_tot_cyc": "cycles",
    "cpu_cycles": "cycles",
    "cpu_clk_unhalted.thread": "cycles",
    "cpu_clk_unhalted.thread_p": "cycles",
    "unhalted_core_cycles": "cycles",
    "papi_br_ins": "branches",
    "papi_br_msp": "branch-misses",
}

# A metric's stem, its misses, and the accesses that they are part of.
_MISSES = (
    ("cache", "cache-misses", "cache-references"),
    ("branch", "branch-misses", "branches"),
    ("l1d-load", "l1-dcache-load-misses", "l1-dcache-loads"),
    ("l1d-store", "l1-dcache-store-misses", "l1-dcache-stores"),
    ("l1i", "l1-icache-load-misses", "l1-icache-loads"),
    ("llc-load", "llc-load-misses", "llc-loads"),
    ("llc-store", "llc-store-misses", "llc-stores"),
    ("dtlb-load", "dtlb-load-misses", "dtlb-loads"),
    ("dtlb-store", "dtlb-store-misses", "dtlb-stores"),
    ("itlb", "itlb-load-misses", None),
    ("l1d", "papi_l1_dcm", "papi_l1_dca"),
    ("l1i", "papi_l1_icm", "papi_l1_ica"),
    ("l1", "papi_l1_tcm", "papi_l1_tca"),
    ("l2", "papi_l2_tcm", "papi_l2_tca"),
    ("l3", "papi_l3_tcm", "papi_l3_tca"),
)


class Ratio(NamedTuple):
    name: str
    numerator: str
    denominator: str
    factor: int = 1


_RATIOS = (
    Ratio("ipc", "instructions", "cycles"),
    *(Ratio(f"{stem}-miss-percent", misses, accesses, 100) for stem, misses, accesses in _MISSES if accesses),
    *(Ratio(f"{stem}-mpki", misses, "instructions", 1000) for stem, misses, _ in _MISSES),
)


def role(name: str) -> str:
    """One name, in lower case, for all spellings of an event."""
    return _SYNONYMS.get(syntax.fold(name)) or generic.canonical(name)


def find(names: Iterable[str]) -> list[Ratio]:
    """The ratios among these events. Both sides carry the same modifier, and so does the ratio."""
    by_levels = {
        levels: {role(syntax.parse_name(name).base): name for name in reversed(typed.values())}
        for levels, typed in syntax.by_levels(names).items()
    }
    return [
        Ratio(f"{name}:{levels}" if levels else name, typed[numerator], typed[denominator], factor)
        for levels, typed in by_levels.items()
        for name, numerator, denominator, factor in _RATIOS
        if numerator in typed and denominator in typed
    ]
