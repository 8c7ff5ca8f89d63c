"""Events that sysfs describes, such as power/energy-pkg/ or cpu/event=0x3c,umask=1/, and raw codes."""

import functools
import re
from collections.abc import Iterator, Sequence

from hwmon.errors import UsageError
from hwmon.events.definition import (
    CORE,
    SOFTWARE,
    Counter,
    Definition,
    Filtering,
    UnavailableError,
    core_counter,
    each_once,
    is_hybrid,
    missing_counters,
)
from hwmon.events.sources import generic
from hwmon.kernel import perf, sysfs

NORTHBRIDGE = "northbridge"

_CONFIGS = ("config", "config1", "config2")
_RAW = re.compile(r"r(?:0x)?([0-9a-f]{1,16})", re.IGNORECASE)
_BOX_NUMBER = re.compile(r"_\d+$")
_HARDWARE_PMUS = ("cpu", "uncore_", "amd_", "arm", "power", "cstate_")
_NORTHBRIDGE_CPUS = re.compile(r"AuthenticAMD-(15|16|17|18|20)-.*")
_NORTHBRIDGE_BITS = 0xE0  # amd_is_nb_event() in the kernel.
_INTEL_SLOTS = 0x400
_INTEL_SLOT_SHARES = range(0x8000, 0x8800, 0x100)


@functools.cache
def _aliases(pmu: sysfs.Pmu) -> dict[str, str]:
    return {name.lower(): name for name in pmu.event_names()}


@functools.cache
def _formats(pmu: sysfs.Pmu) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Each term's field of perf_event_attr, and its bits there, lowest first."""
    texts = {name.lower(): (pmu.read(f"format/{name}") or "").partition(":") for name in pmu.format_names()}
    formats = {name: (field, sysfs.parse_ranges(bits)) for name, (field, _, bits) in texts.items()}
    whole = {field: (field, tuple(range(64))) for field in _CONFIGS}
    return whole | {name: place for name, place in formats.items() if place[0] in _CONFIGS}


def _values(pmu: sysfs.Pmu, terms: str) -> Iterator[tuple[str, str]]:
    for term in filter(None, map(str.strip, terms.lower().split(","))):
        key, has_value, value = (part.strip() for part in term.partition("="))
        if not has_value and key in _aliases(pmu):
            yield from _values(pmu, pmu.read(f"events/{_aliases(pmu)[key]}") or "")
        elif not has_value and (raw := _RAW.fullmatch(key)):
            yield "config", f"0x{raw[1]}"
        else:
            yield key, value if has_value else "1"


def encode(pmu: sysfs.Pmu, terms: str) -> perf.Attr:
    fields = dict.fromkeys(_CONFIGS, 0)
    for key, text in dict(_values(pmu, terms)).items():
        if key not in _formats(pmu):
            raise UsageError(
                f"the PMU {pmu.name} has no event or term {key!r}. Its terms are {', '.join(_formats(pmu))}; "
                f"`hwmon -l{pmu.name}/` lists its events"
            )
        field, bits = _formats(pmu)[key]
        value = int(text, 16 if "x" in text else 10) if re.fullmatch("0x[0-9a-f]+|[0-9]+", text) else None
        if value is None or value >> len(bits):
            raise UsageError(
                f"{pmu.name}/{terms}/: {key} needs a number of at most {len(bits)} bits, not {text!r}"
            )
        fields[field] |= sum((value >> position & 1) << bit for position, bit in enumerate(bits))
    return perf.Attr(pmu.type, fields["config"], config1=fields["config1"], config2=fields["config2"])


def _northbridge_cpus() -> tuple[int, ...]:
    """One CPU of each node. A node has one L3 cache, and some sockets hold two nodes."""
    nodes = {(sysfs.socket_of(cpu), sysfs.cpus_sharing_l3(cpu)): cpu for cpu in reversed(sysfs.online_cpus())}
    return tuple(sorted(nodes.values()))


def _core_counters(pmu: sysfs.Pmu | None, attr: perf.Attr) -> Iterator[tuple[Counter, int]]:
    has_slots = pmu is not None and "slots" in _aliases(pmu)
    if has_slots and attr.config in _INTEL_SLOT_SHARES:
        # The kernel takes these only in a group that the slots counter leads.
        yield core_counter(attr._replace(config=_INTEL_SLOTS), pmu)._replace(leads=True), 0
    yield core_counter(attr, pmu)._replace(leads=has_slots and attr.config == _INTEL_SLOTS), 1


def on_cores(name: str, source: str, attrs: Sequence[tuple[sysfs.Pmu | None, perf.Attr]]) -> Definition:
    """An event with a raw code on each of some core types."""
    first = attrs[0][1]
    if first.config & _NORTHBRIDGE_BITS == _NORTHBRIDGE_BITS and _NORTHBRIDGE_CPUS.fullmatch(sysfs.cpu_id()):
        counter = Counter(first, CORE, cpumask=_northbridge_cpus())
        return Definition(name, source, each_once([counter]), NORTHBRIDGE, filtering=Filtering.UNFILTERED)
    return Definition(name, source, tuple(term for pmu, attr in attrs for term in _core_counters(pmu, attr)))


def on_pmus(name: str, source: str, attrs: Sequence[tuple[sysfs.Pmu, perf.Attr]]) -> Definition:
    """The sum of an event over core types, or over the boxes of one shared PMU."""
    if attrs[0][0].is_core:
        return on_cores(name, source, attrs)
    if attrs[0][0].name == SOFTWARE:
        for known, (config, _, _) in generic.SOFTWARE_EVENTS.items():
            if config == attrs[0][1].config:
                return generic.software(known)
    counters = (Counter(attr, pmu.name, cpumask=pmu.cpumask) for pmu, attr in attrs)
    return Definition(
        name, source, each_once(counters), family_of(attrs[0][0]), filtering=Filtering.UNFILTERED
    )


def raw(name: str, source: str, config: int, pmus: Sequence[sysfs.Pmu]) -> Definition:
    if is_hybrid():
        return on_cores(name, source, [(pmu, perf.Attr(pmu.type, config)) for pmu in pmus])
    return on_cores(name, source, [(pmus[0] if pmus else None, perf.Attr(perf.PERF_TYPE_RAW, config))])


def family_of(pmu: sysfs.Pmu) -> str:
    """uncore_imc for the box uncore_imc_3."""
    return _BOX_NUMBER.sub("", pmu.name)


def pmus_named(name: str) -> list[sysfs.Pmu]:
    """One PMU, or all boxes of a family. As in perf, "uncore_" may be left out."""
    name = name.strip().lower().removesuffix("*").removesuffix("_")
    wanted = (name, f"uncore_{name}")
    exact = [pmu for pmu in sysfs.pmus() if pmu.name.lower() in wanted]
    family = [pmu for pmu in sysfs.pmus() if family_of(pmu).lower() in wanted]
    return exact or family or (list(sysfs.core_pmus()) if name == "cpu" else [])


def _define(name: str, pmus: Sequence[sysfs.Pmu], terms: str) -> Definition:
    first = pmus[0]
    definition = on_pmus(name, "sysfs", [(pmu, encode(pmu, terms)) for pmu in pmus])
    summed = f", summed over {len(pmus)} PMUs" if len(pmus) > 1 else ""
    definition = definition._replace(description=f"An event of the PMU {family_of(first)}{summed}")
    keys = map(str.strip, terms.lower().split(","))
    alias = next((_aliases(first)[key] for key in keys if key in _aliases(first)), None)
    if alias is None:
        return definition
    if first.read(f"events/{alias}.snapshot") == "1":
        raise UnavailableError(name, "it is a level, not a count. Read it with `perf stat`")
    return definition._replace(
        mapping=f"{family_of(first)}/{first.read(f'events/{alias}')}/",
        scale=float(first.read(f"events/{alias}.scale") or 1),
        unit=first.read(f"events/{alias}.unit"),
    )


def _generic_on(pmus: Sequence[sysfs.Pmu], name: str) -> Definition | None:
    """A generic event on some core types only, as in cpu_atom/cycles/."""
    definition = generic.find(name.strip())
    if definition is None or definition.family != CORE or not pmus[0].is_core:
        return None
    wanted = {CORE, *(pmu.name for pmu in pmus)}
    return definition._replace(terms=each_once(one for one in definition.counters if one.pmu in wanted))


def _find_with_pmu(name: str) -> Definition:
    pmu_name, terms, rest = [*name.split("/", 2), ""][:3]
    if rest or not terms.strip():
        raise UsageError(
            f"cannot read the event {name!r}; the form is pmu/name/ or pmu/term=value,.../, then u or k"
        )
    if pmus := pmus_named(pmu_name):
        having = [pmu for pmu in pmus if terms.strip().lower() in _aliases(pmu)]
        definition = (None if having else _generic_on(pmus, terms)) or _define(name, having or pmus, terms)
        return definition._replace(every_core=pmu_name.strip().lower() == "cpu")
    if pmu_name.lower().startswith(_HARDWARE_PMUS) and not sysfs.core_pmus():
        raise UnavailableError(name, missing_counters())
    known = ", ".join(dict.fromkeys(map(family_of, sysfs.pmus())))
    cause = f"this machine has no PMU {pmu_name!r}. It has {known}"
    if pmu_name.lower().startswith(_HARDWARE_PMUS):
        raise UnavailableError(name, cause)
    raise UsageError(f"unknown event {name!r}: {cause}")


def find(name: str) -> Definition | None:
    if "/" in name:
        return _find_with_pmu(name)
    if code := _RAW.fullmatch(name):
        return raw(name, "raw", int(code[1], 16), sysfs.core_pmus())._replace(description="A raw event code")
    having = [pmu for pmu in sysfs.pmus() if name.lower() in _aliases(pmu)]
    if cores := [pmu for pmu in having if pmu.is_core]:
        return _define(name, cores, name)
    families = list(dict.fromkeys(map(family_of, having)))
    if len(families) > 1:
        choices = ", ".join(f"{family}/{name}/" for family in families)
        raise UsageError(f"several PMUs have an event {name!r}; choose one of {choices}")
    return _define(name, having, name) if having else None


def names() -> list[str]:
    found = (
        f"{pmu.name if pmu.is_core else family_of(pmu)}/{name}/"
        for pmu in sysfs.pmus()
        for name in pmu.event_names()
    )
    return list(dict.fromkeys(found))


def listed_codes(pmu: sysfs.Pmu) -> set[int]:
    return {encode(pmu, name).config for name in _aliases(pmu)}
