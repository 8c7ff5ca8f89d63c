"""Which backend a process gets. That is settled before anything is counted in it, and then stays."""

from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import Tracee
from hwmon.plan import Span
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import library_functions
from hwmon.triggers.breakpoints.engines.choice import engine_class
from hwmon.triggers.engine_names import PATCH_ENGINE, allowed_engines
from hwmon.triggers.patch import conflicts
from hwmon.triggers.rules import RuleSet


def usable_engines(run: RunContext) -> list[str]:
    """Before the start. Refuses the run if there is none."""
    objections = {
        name: conflicts.with_run(run) if name == PATCH_ENGINE else engine_class(name).objection(run)
        for name in allowed_engines(run.plan.triggers.engine)
    }
    if all(objections.values()):
        name, reason = objections.popitem()
        raise CannotMeasureError(f"The {name} engine cannot watch this: {reason}. Use --engine auto.")
    return [name for name, reason in objections.items() if not reason]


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
