"""What to try instead: near names, local equivalents and per-thread alternatives."""

import difflib
import re
from collections.abc import Iterable, Sequence

from hwmon.errors import HwmonError, UsageError
from hwmon.events import probing
from hwmon.events.definition import Definition, UnavailableError, missing_counters
from hwmon.events.sources import catalog, datafiles, generic, native, presets, tracepoints
from hwmon.kernel import libpfm, perf, sysfs

_ITANIUM = {
    "IA64_INST_RETIRED": "instructions",
    "IA64_INST_RETIRED_THIS": "instructions",
    "CPU_OP_CYCLES_ALL": "cycles",
    "CPU_CYCLES": "cycles",
    "BACK_END_BUBBLE_ALL": "stalled-cycles-backend",
    "FE_BUBBLE_ALL": "stalled-cycles-frontend",
    "BRANCH_EVENT": "branches",
    "BR_MISPRED_DETAIL_ALL_ALL_PRED": "branches",
    "BR_MISPRED_DETAIL_ALL_WRONG_PATH": "branch-misses",
    "FP_OPS_RETIRED": "flops",
    "LOADS_RETIRED": "PAPI_LD_INS",
    "STORES_RETIRED": "PAPI_SR_INS",
    "L1D_READ_MISSES_ALL": "L1-dcache-load-misses",
    "L2_MISSES": "PAPI_L2_TCM",
    "L2_REFERENCES": "PAPI_L2_TCA",
    "L3_MISSES": "PAPI_L3_TCM",
    "L3_REFERENCES": "PAPI_L3_TCA",
    "L2DTLB_MISSES": "dTLB-load-misses",
}
_MEMORY_WORDS = re.compile("l3|llc|imc|umc|dram|cha|cbox|memory", re.IGNORECASE)
_OTHER_MODIFIERS = re.compile(r"(.+):[ukhpgidswebr]{1,6}", re.IGNORECASE)


def _counts_per_thread(name: str) -> bool:
    try:
        definition = catalog.lookup(name)
        if definition is None or definition.cpumask:
            return False
        probing.check_opens(definition.with_flags(perf.USER_ONLY).counters)
    except (HwmonError, perf.OpenError):
        return False
    return True


def per_thread(shared: Iterable[Definition]) -> str:
    """A sentence that names the per-thread relative of shared cache or memory events, if there is one."""
    if any(_MEMORY_WORDS.search(f"{one.name} {one.family}") and one.unit != "Joules" for one in shared):
        for model in datafiles.cpu_models():
            if model.per_thread and _counts_per_thread(model.per_thread.partition(",")[0]):
                return f"For each thread, count {model.per_thread}."
    return ""


def _nearest_presets(name: str) -> list[str]:
    """Those of the same kind, such as other misses, then those of the same cache or unit."""

    def closeness(other: str) -> tuple[bool, bool, float]:
        likeness = difflib.SequenceMatcher(None, name, other).ratio()
        return other[-3:] == name[-3:], other.startswith("PAPI_TOT"), likeness

    related = (other for other in presets.DESCRIPTIONS if other[-3:] == name[-3:] or other[:8] == name[:8])
    return [other for other in sorted(related, key=closeness, reverse=True) if _counts_per_thread(other)][:3]


def _missing_preset(name: str) -> str:
    if not sysfs.core_pmus():
        return missing_counters()
    nearest = ", ".join(_nearest_presets(name))
    instead = f"The nearest that work: {nearest}" if nearest else "`hwmon -lPAPI` lists the presets that work"
    meaning = presets.DESCRIPTIONS[name].lower()
    return f'hwmon knows no event of this CPU ({sysfs.cpu_name()}) that means "{meaning}". {instead}'


def _near_matches(name: str, candidates: Sequence[str]) -> list[str]:
    spellings = {candidate.lower(): candidate for candidate in candidates}
    return [spellings[match] for match in difflib.get_close_matches(name.lower(), spellings, cutoff=0.7)]


def _about_native_names() -> str:
    if not libpfm.is_installed():
        return f" For the CPU's native names, {native.INSTALL}."
    if not any(pmu.is_core and pmu.name != "ix86arch" for pmu in libpfm.pmus()):
        return (
            " libpfm4 does not know this CPU; for its native names, give perf's tables with --event-tables."
        )
    return ""


def not_found(name: str, tables: str | None) -> HwmonError:
    """The refusal of a name that the catalogue lacks."""
    if name.upper() in presets.DESCRIPTIONS:
        return UnavailableError(name, _missing_preset(name.upper()))
    if equivalent := _ITANIUM.get(name.upper()):
        return UsageError(f"{name} is an Itanium event; its equivalent here is {equivalent}")
    if " " in name:
        return UsageError(f"unknown event {name!r}; separate events with commas")
    modified = _OTHER_MODIFIERS.fullmatch(name)
    if generic.find(name.partition(":")[0]) or (modified and catalog.lookup(modified[1], tables)):
        return UsageError(f"unknown modifier in {name}; hwmon takes :u, :k and :uk")
    if re.fullmatch("[a-z0-9_-]+:[a-z_][a-z0-9_]{2,}", name) and not tracepoints.are_readable():
        return UnavailableError(name, tracepoints.UNREADABLE)
    near = _near_matches(name, [*catalog.names(tables), *generic.ALIASES, *datafiles.named_sets()])
    suggestion = f"Did you mean {' or '.join(near)}?" if near else "`hwmon -l` lists the events."
    looks_native = not name.upper().startswith("PAPI") and re.search("[_.:]", name)
    return UsageError(f"unknown event {name!r}. {suggestion}{_about_native_names() if looks_native else ''}")
