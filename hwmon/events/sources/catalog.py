"""One look-up over every source of event names, in any letter case."""

from hwmon.events.definition import Definition
from hwmon.events.sources import (
    built_in,
    generic,
    memory_traffic,
    native,
    pmu_events,
    presets,
    tables,
    tracepoints,
)


def _from_kernel(name: str) -> Definition | None:
    return generic.find(name) or memory_traffic.find(name) or pmu_events.find(name) or tracepoints.find(name)


def lookup(name: str, directory: str | None = None) -> Definition | None:
    """None for a name that no source defines for this machine. `directory` holds perf's JSON tables."""
    found = _from_kernel(name) or (None if directory is None else tables.find(name, directory))
    found = found or built_in.find_derived(name, _from_kernel)
    if found or name.upper() in presets.DESCRIPTIONS:
        return found
    return built_in.find_code(name) or native.find(name)


def names(directory: str | None) -> dict[str, str]:
    """Every name but those of the sets, with the source that lists it."""
    sources = {"generic": generic.names(), "sysfs": pmu_events.names()}
    if directory is not None:
        sources["table"] = tables.names(directory)
    sources["libpfm4"] = list(native.descriptions())
    sources["built-in"] = built_in.names()
    sources["tracepoint"] = tracepoints.names()
    found: dict[str, tuple[str, str]] = {}
    for source, listed in sources.items():
        for name in listed:
            found.setdefault(name.lower(), (name, "papi" if name in presets.DESCRIPTIONS else source))
    return dict(found.values())
