"""Events from hwmon's own table of CPU models: a few native codes, and sums such as PAPI's presets."""

import re
from collections import defaultdict
from collections.abc import Callable

from hwmon.events.definition import Counter, Definition, UnavailableError
from hwmon.events.sources import datafiles, pmu_events, presets
from hwmon.events.syntax import fold
from hwmon.kernel import sysfs

Finder = Callable[[str], Definition | None]

_EFFICIENCY_CORES = ("cpu_atom", "cpu_lowpower")
_TERM = re.compile(r"(?:^|([+-]) )(?:(\d+) \* )?(\S+) ?")


def names() -> list[str]:
    listed = (name for model in datafiles.cpu_models() for name in (*model.codes, *model.derived))
    return list(dict.fromkeys([*presets.DESCRIPTIONS, *listed]))


def find_code(name: str) -> Definition | None:
    for model in datafiles.cpu_models():
        for known, config in model.codes.items():
            if fold(known) == fold(name):
                pmus = [pmu for pmu in sysfs.core_pmus() if pmu.name not in _EFFICIENCY_CORES]
                description = f"A native event of {model.name}"
                return pmu_events.raw(known, "built-in", config, pmus)._replace(description=description)
    return None


def _add_up(name: str, formula: str, find: Finder) -> Definition | None:
    """None if this CPU lacks one of the formula's events."""
    parts = []
    for sign, factor, event in _TERM.findall(formula):
        part = (
            find_derived(event, find)
            or find_code(event)
            or (None if event in presets.DESCRIPTIONS else find(event))
        )
        if part is None:
            return None
        parts.append((part, int(f"{sign}{factor or 1}")))

    # On a hybrid CPU, a sum exists only on the core types that have all of its parts.
    pmus = set.intersection(*({counter.pmu for counter in part.counters} for part, _ in parts))
    factors: dict[Counter, int] = defaultdict(int)
    for part, outer in parts:
        for counter, inner in part.terms:
            if counter.pmu in pmus:
                factors[counter] += outer * inner
    for part, _ in parts:
        if part.name in presets.DESCRIPTIONS:
            formula = formula.replace(part.name, f"({part.mapping})" if " " in part.mapping else part.mapping)
    return parts[0][0]._replace(
        name=name,
        source="papi" if name in presets.DESCRIPTIONS else "built-in",
        terms=tuple(factors.items()),
        description=presets.DESCRIPTIONS.get(name, "A sum of other events"),
        mapping=formula,
    )


def find_derived(name: str, find: Finder) -> Definition | None:
    """`find` looks up the generic and sysfs events of a formula."""
    for model in datafiles.cpu_models():
        for known, formula in model.derived.items():
            if fold(known) == fold(name):
                try:
                    return _add_up(known, formula, find)
                except UnavailableError as error:
                    raise UnavailableError(known, error.cause) from None
    return None
