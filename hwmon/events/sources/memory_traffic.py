"""Memory traffic on the Intel CPUs where the kernel's events count only half of it."""

import re

from hwmon.events.definition import Definition
from hwmon.events.sources import pmu_events
from hwmon.kernel import sysfs

# Granite Rapids, Sierra Forest and Grand Ridge.
_TWO_SCHEDULERS = re.compile(r"GenuineIntel-6-(A[DEF]|B6)")
_MEMORY_TRAFFIC = re.compile(r"(?:((?:uncore_)?imc(?:_\d+)?)/)?cas_count_(read|write)(?(1)/)", re.IGNORECASE)
_SCHEDULER_EVENTS = (0x05, 0x06)
_TRAFFIC_MASKS = {"read": 0xCF, "write": 0xF0}
_MIB_PER_LINE = 64 / 2**20


def find(name: str) -> Definition | None:
    """cas_count_read and cas_count_write, where a memory controller has two schedulers.

    Under these names, older kernels count only the first. Newer ones have a name for each
    (gnr_uncore_imc_events in uncore_snbep.c).
    """
    match = _MEMORY_TRAFFIC.fullmatch(name)
    if not match or not _TWO_SCHEDULERS.fullmatch(sysfs.cpu_id()):
        return None
    terms = [f"event={event:#x},umask={_TRAFFIC_MASKS[match[2].lower()]:#x}" for event in _SCHEDULER_EVENTS]
    boxes = pmu_events.pmus_named(match[1] or "imc")
    if not boxes:
        return None
    attrs = [(box, pmu_events.encode(box, one)) for box in boxes for one in terms]
    return pmu_events.on_pmus(name, "built-in", attrs)._replace(
        description="Memory traffic, summed over both schedulers of each controller",
        mapping=" + ".join(f"uncore_imc/{one}/" for one in terms),
        scale=_MIB_PER_LINE,
        unit="MiB",
    )
