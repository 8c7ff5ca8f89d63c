"""What /sys and /proc say about this machine's CPUs, PMUs and tracepoints."""

import functools
import os
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

ROOT = "/"
"""Where /sys and /proc hang. The tests point it at descriptions of other machines."""

PMUS = "sys/bus/event_source/devices"
CPUS = "sys/devices/system/cpu"
TRACEFS_MOUNTS = ("sys/kernel/tracing", "sys/kernel/debug/tracing")
_EVENT_PROPERTIES = (".scale", ".unit", ".per-pkg", ".snapshot")
_HYPERVISORS = ("QEMU", "KVM", "Virtual", "VMware", "OpenStack", "Amazon EC2", "Compute Engine", "Cloud ECS")


def read(path: str) -> str | None:
    """A small file's text, or None if it is missing or forbidden."""
    try:
        with open(os.path.join(ROOT, path), "rb", buffering=0) as file:
            return os.fsdecode(file.read(4096)).strip()
    except OSError:
        return None


def entries(path: str) -> list[str]:
    try:
        return sorted(os.listdir(os.path.join(ROOT, path)))
    except OSError:
        return []


def setting(name: str) -> int | None:
    """A number under /proc/sys/kernel, such as perf_event_paranoid."""
    text = read(f"proc/sys/kernel/{name}")
    return int(text) if text else None


def fields(text: str | None) -> dict[str, str]:
    """The "key: value" lines of a /proc file."""
    pairs = (line.partition(":") for line in (text or "").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def parse_ranges(text: str | None) -> tuple[int, ...]:
    """The numbers of a list such as "0-3,8"."""
    spans = (part.split("-") for part in text.split(",")) if text else ()
    return tuple(number for span in spans for number in range(int(span[0]), int(span[-1]) + 1))


def format_ranges(numbers: Sequence[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def online_cpus() -> tuple[int, ...]:
    return parse_ranges(read(f"{CPUS}/online")) or tuple(range(os.cpu_count() or 1))


@functools.cache
def socket_of(cpu: int) -> int:
    return max(0, int(read(f"{CPUS}/cpu{cpu}/topology/physical_package_id") or 0))


def cpus_sharing_l3(cpu: int) -> tuple[int, ...]:
    return parse_ranges(read(f"{CPUS}/cpu{cpu}/cache/index3/shared_cpu_list"))


@functools.cache
def _first_cpu() -> dict[str, str]:
    return fields((read("proc/cpuinfo") or "").partition("\n\n")[0])


def cpu_id() -> str:
    """Vendor, family and model as perf writes them: "GenuineIntel-6-8F"; on arm64, "arm-41-D0C"."""
    cpu = _first_cpu()
    if "cpu family" in cpu:
        return f"{cpu['vendor_id']}-{cpu['cpu family']}-{int(cpu['model']):X}"
    if "CPU part" in cpu:
        return f"arm-{int(cpu['CPU implementer'], 16):X}-{int(cpu['CPU part'], 16):X}"
    return "unknown"


def cpu_stepping() -> int:
    stepping = _first_cpu().get("stepping", "")
    return int(stepping) if stepping.isdigit() else 0


def cpu_name() -> str:
    return _first_cpu().get("model name") or cpu_id()


def is_virtual_machine() -> bool:
    if "flags" in _first_cpu():
        return "hypervisor" in _first_cpu()["flags"].split()
    # An Arm CPU has no such flag, so ask the firmware.
    if read("sys/hypervisor/type") or "dummy-virt" in (read("sys/firmware/devicetree/base/compatible") or ""):
        return True
    maker = " ".join(read(f"sys/class/dmi/id/{name}") or "" for name in ("sys_vendor", "product_name"))
    return "metal" not in maker and any(name in maker for name in _HYPERVISORS)


class Pmu(NamedTuple):
    """An event source. A core PMU serves `cpus`; a shared one is opened on each CPU of `cpumask`."""

    name: str
    type: int
    is_core: bool
    cpus: tuple[int, ...]
    cpumask: tuple[int, ...]

    def read(self, path: str) -> str | None:
        return read(f"{PMUS}/{self.name}/{path}")

    def event_names(self) -> list[str]:
        return [
            name for name in entries(f"{PMUS}/{self.name}/events") if not name.endswith(_EVENT_PROPERTIES)
        ]

    def format_names(self) -> list[str]:
        return entries(f"{PMUS}/{self.name}/format")


@functools.cache
def pmu(name: str) -> Pmu:
    directory = f"{PMUS}/{name}"
    cpus = parse_ranges(read(f"{directory}/cpus"))
    cpumask = parse_ranges(read(f"{directory}/cpumask"))
    return Pmu(name, int(read(f"{directory}/type") or -1), name == "cpu" or bool(cpus), cpus, cpumask)


@functools.cache
def pmus() -> tuple[Pmu, ...]:
    """Without that of a core type that has no CPUs, as on an Alder Lake whose E-cores are off."""
    return tuple(pmu(name) for name in entries(PMUS) if read(f"{PMUS}/{name}/cpus") != "")


@functools.cache
def core_pmus() -> tuple[Pmu, ...]:
    """None without CPU counters, and one for each core type on a hybrid CPU."""
    names = (n for n in entries(PMUS) if n == "cpu" or os.path.exists(os.path.join(ROOT, PMUS, n, "cpus")))
    return tuple(found for found in map(pmu, names) if found.is_core)


def tracefs_events() -> str | None:
    """The directory of tracepoints, if tracefs is mounted and this user may read it."""
    return next((f"{mount}/events" for mount in TRACEFS_MOUNTS if entries(f"{mount}/events")), None)
