"""Give a thread the cheapest engine that is exact for its rules."""

import importlib

from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError
from hwmon.triggers.engines.protocol import CannotWatchError, CountedThread, Engine, Watch
from hwmon.triggers.engines.registry import ENGINES
from hwmon.triggers.rules import RuleSet
from hwmon.triggers.target.address_space import AddressSpace


def engine_class(name: str) -> type[Engine]:
    found: type[Engine] = importlib.import_module(f"{__package__}.{name}").ENGINE
    return found


def _candidates(run: RunContext) -> tuple[str, ...]:
    return ENGINES if run.plan.triggers.engine == "auto" else (run.plan.triggers.engine,)


def usable_engines(run: RunContext) -> list[type[Engine]]:
    """Before the start. Refuses the run if there is none."""
    objections = {name: engine_class(name).objection(run) for name in _candidates(run)}
    if all(objections.values()):
        name, reason = objections.popitem()
        raise CannotMeasureError(f"The {name} engine cannot watch this: {reason}. Use --engine auto.")
    return [engine_class(name) for name, reason in objections.items() if not reason]


class Engines:
    """Those of one address space."""

    def __init__(self, space: AddressSpace) -> None:
        self.space = space
        self._by_name = {name: engine_class(name)(space) for name in _candidates(space.context.run)}

    def watch(self, thread: CountedThread) -> Watch:
        """With the thread stopped."""
        space, context = self.space, self.space.context
        rules, name, reason = space.rules, "", None
        for name, engine in self._by_name.items() if rules.rules else ():
            try:
                if not (reason := engine.objection(context.run)):
                    watch = engine.watch(thread)
                    self._record(name, thread)
                    return watch
            except CannotWatchError as error:
                reason = str(error)
            except ProcessLookupError:
                raise
            except OSError as error:
                reason = (
                    f"the kernel has no debug register, descriptor or locked memory for it ({error.strerror})"
                )
            context.run.log.story(f"thread {thread.tracee.tid}: not the {name} engine, since {reason}")
        thread.regions.adopt(RuleSet((), rules.flow), space.leaders, False, thread.counters.read())
        if reason:
            remedy = "Watch fewer places." if len(self._by_name) > 1 else "Use --engine auto."
            if reason in (space.no_stops, space.no_traps):
                remedy = "Name one function that ends by returning, with --engine auto."
            context.refuse(f"The {name} engine cannot watch this: {reason}. {remedy}", rules.entries)
        return Watch()

    def close(self) -> None:
        for engine in self._by_name.values():
            engine.close()

    def _record(self, name: str, thread: CountedThread) -> None:
        context = self.space.context
        for region in self.space.rules.entries:
            context.found[region].engines.add(name)
        if context.run.log.verbose:
            addresses = sorted(p if isinstance(p, int) else p.address for p in thread.regions.wanted)
            places = ", ".join(map(hex, addresses)) or "nothing"
            context.run.log.story(f"thread {thread.tracee.tid}: {name} engine armed at {places}")
