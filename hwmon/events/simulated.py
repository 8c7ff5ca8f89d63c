"""The events that --simulate gives, as sums of callgrind's own."""

from hwmon.errors import CannotMeasureError, UsageError
from hwmon.events import ratios, syntax
from hwmon.events.sources import datafiles, generic, presets
from hwmon.phrases import listed
from hwmon.plan import EventRequest

# In callgrind's names, I is an instruction fetch and D data; r is a read and w a write; 1m is a miss in the
# first level and Lm one in the last. Bc is a conditional branch, Bi an indirect one, and m a misprediction.
EVENTS = {
    "instructions": "Ir",
    "branches": "Bc Bi",
    "branch-misses": "Bcm Bim",
    "cache-references": "I1mr D1mr D1mw",
    "cache-misses": "ILmr DLmr DLmw",
    "L1-dcache-loads": "Dr",
    "L1-dcache-load-misses": "D1mr",
    "L1-dcache-stores": "Dw",
    "L1-dcache-store-misses": "D1mw",
    "L1-icache-loads": "Ir",
    "L1-icache-load-misses": "I1mr",
    "LLC-loads": "D1mr",
    "LLC-load-misses": "DLmr",
    "LLC-stores": "D1mw",
    "LLC-store-misses": "DLmw",
    "PAPI_TOT_INS": "Ir",
    "PAPI_LD_INS": "Dr",
    "PAPI_SR_INS": "Dw",
    "PAPI_LST_INS": "Dr Dw",
    "PAPI_BR_INS": "Bc Bi",
    "PAPI_BR_CN": "Bc",
    "PAPI_BR_MSP": "Bcm Bim",
    "PAPI_L1_DCA": "Dr Dw",
    "PAPI_L1_DCR": "Dr",
    "PAPI_L1_DCW": "Dw",
    "PAPI_L1_DCM": "D1mr D1mw",
    "PAPI_L1_LDM": "D1mr",
    "PAPI_L1_STM": "D1mw",
    "PAPI_L1_ICA": "Ir",
    "PAPI_L1_ICM": "I1mr",
    "PAPI_L1_TCA": "Ir Dr Dw",
    "PAPI_L1_TCM": "I1mr D1mr D1mw",
    "PAPI_L3_DCA": "D1mr D1mw",
    "PAPI_L3_DCR": "D1mr",
    "PAPI_L3_DCW": "D1mw",
    "PAPI_L3_DCM": "DLmr DLmw",
    "PAPI_L3_LDM": "DLmr",
    "PAPI_L3_STM": "DLmw",
    "PAPI_L3_ICA": "I1mr",
    "PAPI_L3_ICM": "ILmr",
    "PAPI_L3_TCA": "I1mr D1mr D1mw",
    "PAPI_L3_TCM": "ILmr DLmr DLmw",
}
SETS = {
    "cache": ("instructions", "L1-dcache-loads", "L1-dcache-load-misses", "PAPI_L3_TCA", "PAPI_L3_TCM"),
    "branch": ("instructions", "branches", "branch-misses"),
}
DEFAULT_EVENTS = "instructions,L1-dcache-load-misses,cache-misses,branch-misses"
_BY_ROLE = {name.lower(): parts for name, parts in EVENTS.items()}
_SEE_LIST = "`hwmon --simulate -l` lists the events that it has"


def select_simulated(request: EventRequest) -> dict[str, list[str]]:
    """Each event under the name typed, with those of callgrind that add up to it."""
    chosen = {}
    refused: dict[str, list[str]] = {}
    for typed in _members(request):
        parts = _BY_ROLE.get(ratios.role(typed.base))
        if parts and typed.levels in (None, "u"):
            chosen[typed.name] = parts.split()
        else:
            cause = "Valgrind runs only user code. Leave out the :k" if parts else _why_not(typed.base)
            refused.setdefault(cause, []).append(typed.name)
    if refused:
        causes = (f"cannot simulate {listed(names)}: {cause}." for cause, names in refused.items())
        raise CannotMeasureError(" Also, ".join(causes))
    return chosen


def _members(request: EventRequest) -> list[syntax.Typed]:
    groups = [group for text in request.sets or [DEFAULT_EVENTS] for group in syntax.parse_set(text)]
    members = []
    for typed in (typed for group in groups for typed in group):
        in_set = [syntax.parse_name(name).at(typed.levels) for name in SETS.get(typed.base.lower(), ())]
        members += in_set or [typed]
    return members


def _why_not(name: str) -> str:
    role = ratios.role(name)
    if role in generic.SOFTWARE_EVENTS:
        return "the figure would be Valgrind's own. Count it in a run without --simulate"
    if role.startswith("papi_l2_"):
        return "the model has two levels of cache, which go by PAPI_L1_* and PAPI_L3_*"
    if "cycles" in role:
        return "Valgrind has no model of time. Use instructions"
    if generic.find(role) or name.upper() in presets.DESCRIPTIONS or role in datafiles.named_sets():
        return f"Valgrind does not model it; {_SEE_LIST}"
    raise UsageError(f"--simulate knows no event {name!r}; {_SEE_LIST}.")
