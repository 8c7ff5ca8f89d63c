"""A hypervisor may accept a CPU event and never count it, as KVM does with those that it filters."""

from collections.abc import Collection, Mapping

from hwmon.events.definition import CORE
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel import sysfs
from hwmon.phrases import listed
from hwmon.result import Count, Note, Region, Status


def suspects(plan: CounterPlan, totals: Mapping[str, Count]) -> list[str]:
    """The CPU events whose 0 may be false. A count anywhere else in the total shows that one is alive."""
    on_cpu = (event.name for slot in plan.slots for event in slot.events if event.definition.family == CORE)
    zeros = [name for name in on_cpu if name in totals and totals[name].value == 0]
    return zeros if zeros and sysfs.is_virtual_machine() else []


def mark(counts: Mapping[str, Count], events: Collection[str]) -> dict[str, Count]:
    """Such a 0 is only a lower bound."""
    return {
        name: count.at_best(Status.PARTIAL) if name in events else count for name, count in counts.items()
    }


def mark_region(region: Region, events: Collection[str]) -> Region:
    if not events:
        return region
    return region._replace(
        threads=tuple(row._replace(counts=mark(row.counts, events)) for row in region.threads),
        shared=tuple(row._replace(counts=mark(row.counts, events)) for row in region.shared),
        total=region.total._replace(counts=mark(region.total.counts, events)),
    )


def explain(events: Collection[str]) -> tuple[Note, ...]:
    if not events:
        return ()
    message = (
        f"{listed(events)}: read exactly 0 in a virtual machine, whose hypervisor may accept an event and "
        "never count it. `hwmon --self-test` says which events work here."
    )
    return (Note("zero-in-vm", message),)
