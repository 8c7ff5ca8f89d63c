"""Keep a process's rules and hooks in step with what it has loaded."""

import functools
from collections.abc import Iterable

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError
from hwmon.kernel.ptrace import Tracee
from hwmon.phrases import listed
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.process.loading import read_mappings
from hwmon.symbols.sites import CodeSite
from hwmon.triggers import hooks, parallel_hooks
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.engines.choice import Engines
from hwmon.triggers.finder import Finder
from hwmon.triggers.never_fired import NeverFired
from hwmon.triggers.patching import leftovers
from hwmon.triggers.patching.coverage import Coverage
from hwmon.triggers.patching.patcher import Version
from hwmon.triggers.rules import Rule, RuleSet
from hwmon.triggers.target.address_space import AddressSpace, JumpHook
from hwmon.triggers.thread import Hook, HookFunction, WatchedThread

_LOADING = ("dlopen", "dlmopen")
_MOST_MAPPINGS = 4096


class Program:
    """A program image, from its exec or our attaching until the next exec."""

    def __init__(
        self,
        context: TriggerContext,
        finder: Finder,
        never_fired: NeverFired,
        image: ProcessImage,
        tid: int,
        parent: "Program | None" = None,
        patched_code: Version | None = None,
    ) -> None:
        self._context, self._finder, self._never_fired, self._image = context, finder, never_fired, image
        rules = parent.space.rules if parent else RuleSet(finder.opening_rules(), image.flow)
        self.space: AddressSpace = AddressSpace(context, tid, rules, image, image.file_code)
        self.engines = Engines(self.space, patched_code)
        self.space.on_new_needs = self._on_new_needs
        self._hooked_for: tuple[bool, bool] | None = None
        self._implementations: dict[int, CodeSite | None] = dict(parent._implementations) if parent else {}
        self._entry: int | None = parent._entry if parent else None
        """Set while the loader is at work on the libraries that the program was linked with."""
        self._spare_the_code: bool = parent._spare_the_code if parent else False
        self._resolvers: set[CodeSite] = set(parent._resolvers) if parent else set()
        self._hooks: set[tuple[int, HookFunction]] = set()
        self._watched: set[int] = set(parent._watched) if parent else set()
        """Every address at which a region has started."""
        self._recorded: set[procfs.Mapping] = set()
        self._known = _placements(image.mappings)

    def start_at_exec(self, thread: WatchedThread) -> None:
        start = procfs.auxiliary_vector(thread.tracee.tid)
        if start.get(procfs.AT_BASE) and self._image.addresses_of([hooks.LOADER]):
            self._entry = start[procfs.AT_ENTRY]
            self._set_hooks(thread.tracee.tid)
            if self.space.is_patched:
                thread.take_rules(can_borrow=True)
        if not (self.space.traps.holders or self.engines.has_jump_hook(self._entry)):
            self._settle(thread, relocated=False)

    def start_attached(self, tid: int, borrowable: Tracee | None, planned: Coverage | None) -> None:
        """With every thread stopped. Where it can, this leaves the code of a long-running job alone."""
        self._spare_the_code, self.engines.planned = True, planned
        self.space.old_stubs_resume_at = leftovers.remove(self.space, tid, borrowable)
        self._find(None, borrowable)
        self._set_hooks(tid)

    def fork(self, pid: int, patched_code: Version | None) -> "Program":
        child = Program(
            self._context, self._finder, self._never_fired, self._image.copy(), pid, self, patched_code
        )
        space = child.space
        space.stops_at_points, space.no_stops = self.space.stops_at_points, self.space.no_stops
        space.is_parallel = self.space.is_parallel
        space.traps.inherit(self.space.traps)
        if self.space.no_traps:
            space.withdraw_traps(self.space.no_traps, None)
        child._set_hooks(pid)
        return child

    def mapped(self, mapping: procfs.Mapping) -> None:
        """The kernel has recorded this, whether or not the loader tells us of it."""
        if len(self._recorded) < _MOST_MAPPINGS:
            self._recorded.add(mapping)

    def check_at_end(self, tid: int, is_running: bool) -> None:
        """Mark the regions whose code has changed or appeared where we were not looking."""
        present = read_mappings(tid) if is_running else []
        late = [m for m in self._recorded.union(present) if not _placements([m]) <= self._known]
        if late and self._entry is None:
            rules = self._finder.rules(self._image.with_mappings(tid, late), lambda _: None, lambda _: None)
            self._note_late(rules, by_loader=False)
        traps = self.space.traps
        if is_running:
            traps.close()
            if self.engines.patch:
                self.engines.patch.process.check_jumps()
        still_mapped = (at for at in traps.vanished if procfs.mapping_at(present, at))
        if regions := self.space.regions_starting_at(still_mapped):
            engine = "" if self._context.run.plan.triggers.engine == "auto" else ", with --engine auto"
            self._context.refuse(
                f"The program dropped or replaced the code of {listed(sorted(regions))}, and hwmon's trap "
                f"with it, so later calls are missing. Name fewer functions{engine}.",
                regions,
            )

    def _note_late(self, rules: list[Rule], by_loader: bool) -> None:
        def is_late(site: CodeSite | None) -> bool:
            is_new = site is not None and site.address not in self._watched
            return bool(site and is_new and not (by_loader and self._image.was_put_there_by_a_loader(site)))

        if regions := [rule.name for rule in rules if any(is_late(start.site) for start in rule.starts)]:
            self._context.refuse(
                f"The program mapped or moved the code of {listed(regions)} when hwmon was not looking, so "
                "calls there are missing. Attach with -p once that code is in place.",
                regions,
            )

    def _settle(self, thread: WatchedThread, relocated: bool) -> None:
        """The libraries that were linked at start are there, and none of their code has run."""
        self._entry = None
        self._find(thread.tracee, thread.tracee if relocated else None)
        self._set_hooks(thread.tracee.tid)
        self._never_fired.check(self._image)
        thread.take_rules(can_borrow=True)
        self._context.refusable = False

    def _on_loader(self, thread: WatchedThread, registers: list[int]) -> None:
        changed = self._image.refresh(thread.tracee.tid)
        if self._entry is not None:
            # musl's loader is its C library too, so nothing more need be mapped.
            has_libc = changed or self._image.addresses_of(["__libc_start_main"])
            if has_libc or registers[arch.PC] == self._entry:
                self._settle(thread, relocated=True)
        elif changed:
            self.space.traps.forget_unmapped()
            self._find(thread.tracee, None, late=True)
            self._set_hooks(thread.tracee.tid)

    def _find(self, stopped: Tracee | None, borrowable: Tracee | None, late: bool = False) -> None:
        """An IFUNC resolver is safe to call only after relocation; until then we wait for its first call."""
        present: dict[int, CodeSite | None] = {}
        self._resolvers = set()

        def choose(resolver: CodeSite) -> CodeSite | None:
            if resolver.address in self._implementations:
                present[resolver.address] = self._implementations[resolver.address]
            elif borrowable:
                present[resolver.address] = self._call_resolver(resolver, borrowable)
            else:
                self._resolvers.add(resolver)
            return present.get(resolver.address)

        rules = self._finder.rules(self._image, choose, self._context.refuse)
        self._implementations = present
        if late:
            self._note_late(rules, by_loader=True)
        self._watched.update(start.site.address for rule in rules for start in rule.starts if start.site)
        self._known |= _placements(self._image.mappings)
        old = set(self.space.rules.rules)
        for rule in (rule for rule in rules if self._context.run.log.verbose and rule not in old):
            for site in (start.site for start in rule.starts if start.site):
                self._context.run.log.story(
                    f"{rule.name}: found {site.symbol} ({site.kind}) at {site.address:#x} in {site.object}"
                )
        self.space.set_rules(RuleSet(rules, functools.cache(self._image.flow)), stopped)
        if not self.space.is_parallel and parallel_hooks.is_parallel(self._image):
            self.space.is_parallel = True
            self.space.renew_rules(stopped)

    def _on_resolver(self, thread: WatchedThread, registers: list[int]) -> None:
        address = registers[arch.PC]
        self.space.traps.release(address, Hook(self._on_resolver))
        for resolver in (site for site in self._resolvers if site.address == address):
            self._implementations[address] = self._call_resolver(resolver, thread.tracee)
        self._find(thread.tracee, None)
        self._set_hooks(thread.tracee.tid)

    def _call_resolver(self, resolver: CodeSite, tracee: Tracee) -> CodeSite | None:
        capabilities = procfs.auxiliary_vector(tracee.tid).get(procfs.AT_HWCAP, 0)
        try:
            chosen = self.space.memory.call(tracee, resolver.address, capabilities)
            return self._image.site_at(chosen, resolver)
        except DeclinedError as reason:
            self._context.refuse(
                f"{resolver.symbol} is an IFUNC, and hwmon cannot ask the process which code it uses: "
                f"{reason}. Name the implementation instead; --print-syms lists them."
            )
        return None

    def _needs_the_loader(self) -> bool:
        image = self._image
        if self._never_fired.any_absent():
            return True
        if not self._spare_the_code or self.space.stops_at_points:
            return image.uses(_LOADING + hooks.ENDING_THREADS)
        # Another of the attached processes may have loaded a library that this one has yet to.
        sites = (site for found in self._context.found.values() for site in found.sites)
        in_library = any(site.object != image.program and site.kind != "data" for site in sites)
        return (in_library or self._never_fired.any_glob()) and image.uses(_LOADING)

    def _wanted_hooks(self) -> set[tuple[int, HookFunction]]:
        """The fewer, the better: a trap kills a copy of the process that hwmon cannot reach."""
        space, image = self.space, self._image
        loader = {(address, self._on_loader) for address in image.addresses_of([hooks.LOADER])}
        if space.is_patched and not space.stops_at_points:
            return set()
        if self._entry is not None:
            return {*loader, (self._entry, self._on_loader)}

        def where_used(*candidates: hooks.Hooked) -> set[tuple[int, HookFunction]]:
            used = (hooked for hooked in candidates if image.uses(hooked.signs))
            return {(at, hooked.hook) for hooked in used for at in image.addresses_of(hooked.functions)}

        wanted: set[tuple[int, HookFunction]] = set()
        if not space.is_patched:
            wanted |= {(resolver.address, self._on_resolver) for resolver in self._resolvers}
            wanted |= loader if self._needs_the_loader() else set()
        if any(rule.stops is None for rule in space.rules.rules):
            spared = self._spare_the_code and not space.stops_at_points
            can_unwind = any(image.uses(hooked.signs) for hooked in hooks.UNWINDING)
            space.sees_unwinding &= not (spared and can_unwind)
            wanted |= set() if spared else where_used(*hooks.UNWINDING)
        if space.stops_at_points:
            wanted |= where_used(hooks.SIGNAL_MASK)
        if wanted or space.stops_at_points:
            wanted |= where_used(hooks.SIGNAL_ACTION, *hooks.GUARDS)
        return wanted

    def _jump_hooks(self) -> dict[int, JumpHook]:
        """A jump is safe whatever becomes of hwmon, so there is no need to be sparing."""
        wanted = {address: JumpHook(probe) for address, probe in hooks.probes(self._image).items()}
        waiting = dict.fromkeys(self._image.addresses_of([hooks.LOADER]), self._on_loader)
        waiting |= {resolver.address: self._on_resolver for resolver in self._resolvers}
        if self._entry is not None:
            waiting[self._entry] = self._on_loader
        return wanted | {
            address: JumpHook(hooks.waiting_probe(address), run) for address, run in waiting.items()
        }

    def _on_new_needs(self, tid: int) -> None:
        if self._hooked_for != (self.space.is_patched, self.space.stops_at_points):
            self._set_hooks(tid)

    def _set_hooks(self, tid: int) -> None:
        space, wanted = self.space, self._wanted_hooks()
        self._hooked_for = space.is_patched, space.stops_at_points
        space.jump_hooks = self._jump_hooks() if space.is_patched else {}
        for address, hook in self._hooks - wanted:
            space.traps.release(address, Hook(hook))
        for address, hook in wanted:
            hooks.set_hook(space, tid, address, hook)
        self._hooks = wanted


def _placements(mappings: Iterable[procfs.Mapping]) -> set[tuple[int, int]]:
    """Each file, and where its first byte would be. Changing part of a mapping does not change that."""
    return {(mapping.inode, mapping.start - mapping.offset) for mapping in mappings}
