"""The kernel's tracepoints, named subsystem:event."""

import functools

from hwmon.events.definition import SOFTWARE, Counter, Definition, Filtering, each_once
from hwmon.kernel import perf, sysfs

UNREADABLE = (
    "tracefs is not mounted, or this user may not read it. Run as root, if need be after "
    "`sudo mount -t tracefs nodev /sys/kernel/tracing`"
)


@functools.cache
def _directory() -> str | None:
    return sysfs.tracefs_events()


def are_readable() -> bool:
    return _directory() is not None


@functools.cache
def _spellings(path: str) -> dict[str, str]:
    return {name.lower(): name for name in sysfs.entries(f"{_directory()}/{path}")} if are_readable() else {}


def _number(subsystem: str, event: str) -> str | None:
    return sysfs.read(f"{_directory()}/{subsystem}/{event}/id")


def names() -> list[str]:
    return [
        f"{subsystem}:{event}"
        for subsystem in _spellings("").values()
        for event in _spellings(subsystem).values()
        if _number(subsystem, event)
    ]


def find(name: str) -> Definition | None:
    typed_subsystem, _, typed_event = name.lower().partition(":")
    subsystem = _spellings("").get(typed_subsystem)
    event = _spellings(subsystem).get(typed_event) if subsystem else None
    number = _number(subsystem, event) if subsystem and event else None
    if not number:
        return None
    terms = each_once([Counter(perf.Attr(perf.PERF_TYPE_TRACEPOINT, int(number)))])
    description = f"Hits of a tracepoint in the kernel's {subsystem} code"
    return Definition(
        f"{subsystem}:{event}", "tracepoint", terms, SOFTWARE, description, filtering=Filtering.IN_KERNEL
    )
