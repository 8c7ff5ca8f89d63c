"""Which backend an attached process would get, without changing its code or counting anything."""

import contextlib
from collections.abc import Collection, Sequence

from hwmon.errors import Objection
from hwmon.kernel.editor import Editor
from hwmon.kernel.ptrace import Tracee
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import choice, standstill
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.patch import conflicts, leftovers
from hwmon.triggers.patch.coverage import Coverage
from hwmon.triggers.patch.patcher import cover
from hwmon.triggers.patch.runtime import events
from hwmon.triggers.rules import Rule


def note_functions(context: TriggerContext, image: ProcessImage, rules: Sequence[Rule]) -> None:
    """Note the functions that cannot be patched.

    Only one that is named by itself sends the process, which is still running, to breakpoints.
    """
    named = [rule for rule in rules if context.found[rule.name].is_named]
    coverage = Coverage(events.counts_steps(context.run.counters.groups))
    if reasons := cover(coverage, image, named, {}).regions:
        choice.note_breakpoints(context.run, Objection(next(iter(reasons.values()))), reasons)


def note_process(
    context: TriggerContext, image: ProcessImage, threads: Collection[Tracee], idle: Tracee | None
) -> None:
    """`idle` is a stopped thread that can be borrowed."""
    if objection := _objection(context, image, threads, idle):
        choice.note_breakpoints(context.run, objection)


def _objection(
    context: TriggerContext, image: ProcessImage, threads: Collection[Tracee], idle: Tracee | None
) -> Objection | None:
    if not idle or len(standstill.stop_all(threads)) < len(threads):
        return conflicts.STUCK_THREAD
    with contextlib.closing(Editor(idle.tid, launched=False)) as memory:
        memory.must_survive_us = True
        space = AddressSpace(context, image, memory, set(threads))
        has_old_gates = leftovers.are_present(space, idle.tid)  # A run would take those away first.
        if not has_old_gates and (objection := conflicts.with_gates(threads)):
            return objection
        return conflicts.with_process(space, idle) or conflicts.with_sandboxes(space, threads)
