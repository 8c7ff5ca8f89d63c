"""A CPU's native event names with their unit masks, through libpfm4."""

from collections.abc import Iterator

from hwmon.errors import UsageError
from hwmon.events.definition import Definition, UnavailableError, is_hybrid
from hwmon.events.sources import pmu_events
from hwmon.kernel import libpfm, perf, sysfs

INSTALL = "install libpfm4 (`apt install libpfm4` or `dnf install libpfm`)"

_ARM_COMMON_EVENTS = range(1, 0x40)
_LEVELS = {perf.ATTR_EXCLUDE_KERNEL: "u", perf.ATTR_EXCLUDE_USER: "k"}


def _events() -> Iterator[libpfm.NativeEvent]:
    for pmu in libpfm.pmus():
        for event in libpfm.events(pmu):
            yield event if pmu.is_core else event._replace(name=f"{pmu.name}::{event.name}")


def _encodes(name: str) -> bool:
    try:
        return libpfm.encode(name) is not None
    except libpfm.EncodingError:
        return False


def descriptions() -> dict[str, str]:
    """Every event that is complete by itself, and every one with each single unit mask."""
    found = {}
    for event in _events():
        found[event.name] = event.description
        found |= {f"{event.name}:{mask}": text for mask, text in event.unit_masks.items()}
    return {name: text for name, text in found.items() if _encodes(name)}


def _refuse_attributes(name: str, error: libpfm.EncodingError) -> None:
    """libpfm4 also objects to names that are no business of its hardware tables; those pass."""
    stem = name.upper().rpartition("::")[2].replace(".", ":").partition(":")[0]
    for event in _events():
        if event.name.upper().rpartition("::")[2] == stem:
            masks = f"The unit masks of {stem} are {', '.join(event.unit_masks) or 'none'}"
            raise UsageError(f"libpfm4 cannot encode {name}: {error}. {masks}") from None


def _define(name: str, encoding: libpfm.Encoding) -> Definition:
    attr = perf.Attr(encoding.type, encoding.config, config1=encoding.config1, config2=encoding.config2)
    own = [pmu for pmu in sysfs.pmus() if pmu.type == attr.type]
    if not encoding.pmu.is_core and not own:
        raise UnavailableError(name, f"the kernel has no driver for its PMU, {encoding.pmu.name}")
    if own and (is_hybrid() or not own[0].is_core):
        return pmu_events.on_pmus(name, "libpfm4", [(own[0], attr)])
    cores = sysfs.core_pmus()
    # Arm CPUs accept any code, and read 0 for an event that they lack.
    is_common = sysfs.cpu_id().startswith("arm") and attr.config in _ARM_COMMON_EVENTS
    if is_common and any(attr.config not in pmu_events.listed_codes(pmu) for pmu in cores):
        raise UnavailableError(name, "this CPU does not implement it. See `hwmon -l`")
    if is_hybrid():
        return pmu_events.on_cores(name, "libpfm4", [(pmu, attr._replace(type=pmu.type)) for pmu in cores])
    return pmu_events.on_cores(name, "libpfm4", [(cores[0] if cores else None, attr)])


def find(name: str) -> Definition | None:
    try:
        encoding = libpfm.encode(name)
    except libpfm.EncodingError as error:
        _refuse_attributes(name, error)
        return None
    if encoding is None:
        return None
    levels = _LEVELS.get(encoding.flags & (perf.ATTR_EXCLUDE_KERNEL | perf.ATTR_EXCLUDE_USER))
    return _define(name, encoding)._replace(description=encoding.description, levels=levels)
