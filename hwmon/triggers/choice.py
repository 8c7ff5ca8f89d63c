"""Which backend a process gets. That is settled before anything is counted in it, and then stays."""

from collections.abc import Collection

from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError, Objection
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Tracee
from hwmon.phrases import listed
from hwmon.plan import Span
from hwmon.result import NOT_PATCHED
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import library_functions
from hwmon.triggers.breakpoints.engines.choice import engine_class
from hwmon.triggers.engine_names import PATCH_ENGINE, allowed_engines
from hwmon.triggers.patch import conflicts
from hwmon.triggers.rules import RuleSet


def usable_engines(run: RunContext) -> list[str]:
    """The allowed engines that nothing in the plan rules out. Refuses the run if there is none."""
    reasons = {name: _reason_against(name, run) for name in allowed_engines(run.plan.triggers.engine)}
    if all(reasons.values()):
        name, reason = reasons.popitem()
        raise CannotMeasureError(f"The {name} engine cannot watch this: {reason}. Use --engine auto.")
    return [name for name, reason in reasons.items() if not reason]


def _reason_against(engine: str, run: RunContext) -> str | None:
    if engine != PATCH_ENGINE:
        return engine_class(engine).objection(run)
    objection = conflicts.with_run(run)
    return objection.reason if objection else None


def note_breakpoints(run: RunContext, objection: Objection, regions: Collection[str] = ()) -> None:
    """Say in the report why breakpoints are used.

    `regions` are those that cannot be patched, unless it is the process.
    """
    subject = f"{listed(regions)} not" if regions else "Not"
    remedy = objection.remedy or (
        "Name a caller instead." if regions else "Name a function with fewer calls."
    )
    run.log.note(NOT_PATCHED, f"{subject} patched, so slower: {objection.reason}. {remedy}")


def note_if_the_run_needs_breakpoints(run: RunContext) -> None:
    """Nothing is said for pfmon's triggers, which mostly take breakpoints anyway."""
    triggers = run.plan.triggers
    is_open = triggers.engine == "auto" and not any(isinstance(region, Span) for region in triggers.regions)
    if is_open and (objection := conflicts.with_run(run)):
        note_breakpoints(run, objection)


def pins_counters(engine: str) -> bool:
    return engine == PATCH_ENGINE or engine_class(engine).pins_counters


def may_patch(run: RunContext) -> bool:
    """Under `auto`, no jump can stand for an access to data, or for the program's first instruction."""
    triggers = run.plan.triggers
    if triggers.engine != "auto":
        return triggers.engine == PATCH_ENGINE
    spans = (region for region in triggers.regions if isinstance(region, Span))
    return not (any(span.access or not span.start for span in spans) or conflicts.with_run(run))


def wants_patch(run: RunContext, rules: RuleSet, image: ProcessImage, stopped: Tracee | None) -> bool:
    """Triggers that fire once leave the code as it is, unless only probes can do what they need."""
    triggers = run.plan.triggers
    if not may_patch(run):
        return False
    fires_once = all(isinstance(region, Span) and not region.repeat for region in triggers.regions)
    if triggers.engine == PATCH_ENGINE or not fires_once:
        return True
    if not (rules.rules and stopped):
        return False
    has_waits = any(rule.stops is None for rule in rules.rules) and library_functions.is_parallel(image)
    return has_waits or not arch.DebugRegisters(stopped).fits(*rules.most_needed)
