"""Give each thread the first breakpoint engine that accepts it."""

import importlib

from hwmon.triggers.breakpoints.engines.protocol import CannotWatchError, CountedThread, Engine, Watch
from hwmon.triggers.breakpoints.space import TrappedSpace
from hwmon.triggers.engine_names import PATCH_ENGINE, allowed_engines
from hwmon.triggers.rules import RuleSet


def engine_class(name: str) -> type[Engine]:
    found: type[Engine] = importlib.import_module(f"{__package__}.{name}").ENGINE
    return found


class Engines:
    """The breakpoint engines that the run allows, for one address space."""

    def __init__(self, space: TrappedSpace) -> None:
        self.space = space
        names = allowed_engines(space.run.plan.triggers.engine)
        self._engines = {name: engine_class(name)(space) for name in names if name != PATCH_ENGINE}

    def watch(self, thread: CountedThread) -> Watch:
        """The thread is stopped. If no engine accepts it, the run is refused or its regions are marked."""
        space = self.space
        run = self.space.run
        name = ""
        reason = None
        if space.is_all_disarmed:
            thread.regions.adopt(space.rules, space.leaders, False, thread.counters.read())
            return Watch()
        for name, engine in self._engines.items() if space.rules.rules else ():
            try:
                if not (reason := engine.objection(run)):
                    watch = engine.watch(thread)
                    self._record(name, thread)
                    return watch
            except ProcessLookupError:
                raise
            except CannotWatchError as error:
                reason = str(error)
            except OSError as error:
                reason = (
                    f"the kernel has no debug register, descriptor or locked memory for it ({error.strerror})"
                )
            run.log.story(f"thread {thread.tracee.tid}: not the {name} engine, since {reason}")
        thread.regions.adopt(RuleSet((), space.rules.flow), space.leaders, False, thread.counters.read())
        if reason:
            thread.regions.tallies.is_unwatched = True
            self._refuse(name, reason)
        return Watch()

    def _refuse(self, engine: str, reason: str) -> None:
        space = self.space
        is_auto = space.context.is_auto
        remedy = "Watch fewer places." if is_auto else "Use --engine auto."
        if reason in (space.no_stops, space.no_traps):
            ending = "." if is_auto else ", with --engine auto."
            remedy = f"Name one function that ends by returning{ending}"
        space.context.refuse(
            f"The {engine} engine cannot watch this: {reason}. {remedy}", space.rules.entries
        )

    def _record(self, name: str, thread: CountedThread) -> None:
        context = self.space.context
        for region in self.space.rules.entries:
            context.found[region].engines[name] += 1
        if context.run.log.verbose:
            addresses = sorted(p if isinstance(p, int) else p.address for p in thread.regions.wanted)
            places = ", ".join(map(hex, addresses)) or "nothing"
            context.run.log.story(f"thread {thread.tracee.tid}: {name} engine armed at {places}")
