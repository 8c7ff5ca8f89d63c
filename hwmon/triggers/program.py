"""Keep a process's rules in step with what it has loaded, and give it a backend."""

import contextlib
import functools
import time
from collections.abc import Hashable, Iterable, Mapping

from hwmon.counting.caveats import Caveat
from hwmon.errors import Objection
from hwmon.kernel import procfs
from hwmon.kernel.editor import DeclinedError, Editor
from hwmon.kernel.ptrace import Tracee
from hwmon.phrases import listed
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.process.loading import code_of_files
from hwmon.symbols.sites import CodeSite
from hwmon.symbols.slow_work import CutShortError
from hwmon.triggers import choice, library_functions
from hwmon.triggers.address_space import AddressSpace
from hwmon.triggers.backend import Backend, Counting, Kin, Loading, WatchedThread
from hwmon.triggers.breakpoints.backend import BreakpointBackend
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.finder import Finder
from hwmon.triggers.never_fired import NeverFired
from hwmon.triggers.parallel.lost_workers import LostWorkers
from hwmon.triggers.patch import leftovers
from hwmon.triggers.patch.backend import PatchBackend
from hwmon.triggers.patch.coverage import Coverage
from hwmon.triggers.patch.process import Declined
from hwmon.triggers.rules import Rule, RuleSet

_MOST_MAPPINGS = 4096


class Program:
    """A program image, from its exec or our attaching until the next exec.

    Its libraries decide which backend suits it, and it takes a backend to wait for them. So the first one
    may have to give way, but only while nothing has been counted.
    """

    def __init__(
        self, context: TriggerContext, finder: Finder, never_fired: NeverFired, image: ProcessImage, tid: int
    ) -> None:
        self._context = context
        self._finder = finder
        self._never_fired = never_fired
        self._image = image
        self.space = AddressSpace(context, image, Editor(tid, context.launched), set())
        self.backend: Backend[WatchedThread] = BreakpointBackend(self.space)
        self._rules = RuleSet(finder.opening_rules(), image.flow)
        self._sources: Hashable = None
        """What the present rules were found in, from `Finder.sources`."""
        self._declined: Declined | None = None
        self._implementations: dict[int, CodeSite | None] = {}
        self._resolvers: set[CodeSite] = set()
        self._entry: int | None = None
        """Set while the loader is at work on the libraries that the program was linked with."""
        self._has_loader_begun = False
        self._is_attached = False
        self._is_starting = False
        self._is_update_due = False
        self._watched: set[int] = set()
        """Every address at which a region has started."""
        self._lost_workers = LostWorkers(self.space)
        self._recorded: set[procfs.Mapping] = set()
        self._known = _placements(image.mappings)

    def start_at_exec(self, tracee: Tracee, counting: Counting | None) -> None:
        """A span that is open goes on in the new program, which takes breakpoints."""
        self._is_starting = True
        is_in_a_span = bool(counting and counting.regions.stack)
        self.space.threads.add(tracee)
        if not is_in_a_span and choice.wants_patch(self._context.run, self._rules, self._image, tracee):
            self.backend = PatchBackend(self.space)
        self.backend.watch_threads({tracee: counting}, tracee)
        start = procfs.auxiliary_vector(tracee.tid)
        if start.get(procfs.AT_BASE) and self._image.addresses_of([library_functions.LOADER]):
            self._entry = start[procfs.AT_ENTRY]
            self._update(tracee)
        if self._entry is None or not self.backend.sees_loading:
            self._settle(tracee, relocated=False)

    def start_attached(
        self,
        threads: Mapping[Tracee, Counting | None],
        tid: int,
        idle: Tracee | None,
        planned: Coverage | None,
    ) -> None:
        """Begin in a running process, with every thread stopped.

        `idle` can be borrowed, and `planned` was worked out beforehand.
        """
        self._is_attached = True
        self.space.threads.update(threads)
        self._lost_workers.attached()
        old_stubs = leftovers.remove(self.space, tid, idle)
        self._find(idle)
        if choice.wants_patch(self._context.run, self._rules, self._image, idle):
            self.backend = PatchBackend.for_attach(self.space, planned, old_stubs)
        self.backend.watch_threads(threads, idle)
        self._update(idle)

    def watches(self, tracee: Tracee) -> bool:
        return tracee in self.backend.threads

    def add_child(self, parent: Tracee, child: Tracee, counting: Counting | None, kin: Kin) -> None:
        self.space.threads.add(child)
        self.backend.watch_child(parent, child, counting, kin)
        if kin is Kin.THREAD:
            self._lost_workers.thread_started(parent)

    def fork(self, parent: Tracee, child: Tracee, counting: Counting) -> "Program":
        forked = Program(self._context, self._finder, self._never_fired, self._image.copy(), child.tid)
        forked._rules = self._rules
        forked._sources = self._sources
        forked._declined = self._declined
        forked._implementations = dict(self._implementations)
        forked._resolvers = set(self._resolvers)
        forked._entry = self._entry
        forked._watched = set(self._watched)
        forked._is_attached = self._is_attached
        forked._is_update_due = True
        forked.space.threads.add(child)
        forked.backend = self.backend.fork(forked.space, parent, child, counting)
        return forked

    def pause(self, tracee: Tracee) -> None:
        """Called at a stop that we asked for, or a thread's first."""
        if self._is_update_due:
            self._update(tracee)
        self.backend.threads[tracee].pause()
        if self._has_given_way(tracee):
            self._update(tracee)

    def remove(self, tracee: Tracee, caveat: Caveat, after_exec: bool, is_stopped: bool) -> None:
        """After a failure the thread is still watched, for those who must then let it go."""
        self.backend.threads[tracee].stop_counting(caveat, after_exec)
        if self.space.threads == {tracee}:
            self._check_at_end(tracee.tid, is_running=is_stopped and not after_exec)
            self.backend.close()
            self.space.memory.close()
        self.space.threads.discard(tracee)
        del self.backend.threads[tracee]

    def mapped(self, mapping: procfs.Mapping) -> None:
        """The kernel has recorded this, whether or not the loader tells us of it."""
        if len(self._recorded) < _MOST_MAPPINGS:
            self._recorded.add(mapping)

    def _check_at_end(self, tid: int, is_running: bool) -> None:
        """Mark the regions whose code has changed or appeared where we were not looking."""
        present = code_of_files(procfs.Maps(tid)) if is_running else []
        late = [m for m in self._recorded.union(present) if not _placements([m]) <= self._known]
        if late and self._entry is None:
            with contextlib.suppress(CutShortError):
                rules = self._finder.rules(
                    self._image.with_mappings(tid, late), lambda _: None, lambda _: None
                )
                self._note_late(rules, by_loader=False)
        self.backend.check_code(present)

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

    def _update(self, stopped: Tracee | None) -> None:
        """Tell the backend of the present rules. `stopped` can be borrowed."""
        self._is_update_due = False
        self.backend.update(self._rules, self._loading(), stopped)
        if self._has_given_way(stopped):
            self.backend.update(self._rules, self._loading(), stopped)
        if self._declined and self._rules.rules:
            reason, remedy, regions = self._declined
            choice.note_breakpoints(self._context.run, Objection(reason, remedy), regions)
        self._lost_workers.update(() if isinstance(self.backend, PatchBackend) else self._rules.rules)
        if stopped and self._is_starting and not self.backend.is_giving_way:
            self.backend.threads[stopped].arm(can_borrow=True)
            if self._entry is None:
                self._is_starting = False
                self._context.refusable = False

    def _has_given_way(self, stopped: Tracee | None) -> bool:
        """Puts breakpoints in the place of a patch backend that has left the process to them."""
        if not (isinstance(self.backend, PatchBackend) and self.backend.declined):
            return False
        self._declined = self.backend.declined
        self._replace_backend(BreakpointBackend(self.space), stopped)
        return True

    def _patch_if_the_first_rules_need_it(self, stopped: Tracee) -> None:
        """Change from breakpoints to patches.

        That is not done beside other threads, which may be on their way to a stop for a trap.
        """
        is_open = isinstance(self.backend, BreakpointBackend) and not self._declined
        counting = self.backend.threads[stopped].counting
        if not is_open or len(self.space.threads) > 1 or (counting and counting.regions.stack):
            return
        if choice.wants_patch(self._context.run, self._rules, self._image, stopped):
            self._replace_backend(PatchBackend(self.space), stopped)

    def _replace_backend(self, backend: Backend[WatchedThread], idle: Tracee | None) -> None:
        threads = {tracee: thread.counting for tracee, thread in self.backend.threads.items()}
        self.backend.close()
        backend.watch_threads(threads, idle)
        self.backend = backend

    def _loading(self) -> Loading:
        return Loading(
            self._on_load_event,
            self._entry,
            frozenset(resolver.address for resolver in self._resolvers),
            is_name_missing=self._never_fired.any_absent(),
            may_find_more=self._may_find_more,
            is_attached=self._is_attached,
        )

    def _may_find_more(self) -> bool:
        # Another of the attached processes may have loaded a library that this one has yet to.
        sites = (site for found in self._context.found.values() for site in found.sites)
        in_libraries = (site.object != self._image.program and site.kind != "data" for site in sites)
        return self._never_fired.any_glob() or any(in_libraries)

    def _on_load_event(self, tracee: Tracee, address: int) -> None:
        began = time.monotonic_ns()
        counting = self.backend.threads[tracee].counting
        self._follow_loader(tracee, address)
        if counting:
            counting.tallies.add_setup(began)

    def _follow_loader(self, tracee: Tracee, address: int) -> None:
        if resolvers := [site for site in self._resolvers if site.address == address]:
            self._implementations[address] = self._call_resolver(resolvers[0], tracee)
            self._find_anew(tracee, None)
            return
        changed = self._image.refresh(tracee.tid)
        if self._entry is not None:
            # musl's loader is its C library too, so nothing more need be mapped.
            has_libc = changed or self._image.addresses_of(["__libc_start_main"])
            if has_libc or address == self._entry or self._has_loader_begun:
                self._settle(tracee, relocated=True)
            self._has_loader_begun = True  # glibc's tells of its start, and then of its end.
        elif changed:
            self._find_anew(tracee, None, late=True)

    def _settle(self, tracee: Tracee, relocated: bool) -> None:
        """The libraries that were linked at start are there, and none of their code has run."""
        self._entry = None
        self._find_anew(tracee, tracee if relocated else None)

    def _find_anew(self, stopped: Tracee, borrowable: Tracee | None, late: bool = False) -> None:
        had_rules = bool(self._rules.rules)
        self._find(borrowable, late)
        if self._is_starting:
            self._never_fired.check(self._image)
        if not had_rules:
            self._patch_if_the_first_rules_need_it(stopped)
        self._update(stopped)

    def _find(self, borrowable: Tracee | None, late: bool = False) -> None:
        """If it is cut short, the rules stay as they are, and the result marks every region."""
        with contextlib.suppress(CutShortError):
            self._find_rules(borrowable, late)

    def _find_rules(self, borrowable: Tracee | None, late: bool) -> None:
        """An IFUNC resolver is safe to call only after relocation; until then we wait for its first call."""
        self._known |= _placements(self._image.mappings)
        sources = self._finder.sources(self._image)
        if late and sources == self._sources:
            return
        self._sources = sources
        present: dict[int, CodeSite | None] = {}
        self._resolvers = set()

        def choose(resolver: CodeSite) -> CodeSite | None:
            if resolver.address in self._implementations:
                present[resolver.address] = self._implementations[resolver.address]
            elif borrowable:
                with self._image.work.unwatched():
                    present[resolver.address] = self._call_resolver(resolver, borrowable)
            else:
                self._resolvers.add(resolver)
            return present.get(resolver.address)

        rules = self._finder.rules(self._image, choose, self._context.refuse)
        self._implementations = present
        if late:
            self._note_late(rules, by_loader=True)
        self._watched.update(start.site.address for rule in rules for start in rule.starts if start.site)
        if self._context.run.log.verbose:
            self._tell_of_new(rules)
        if tuple(rules) != self._rules.rules:
            self._rules = RuleSet(rules, functools.cache(self._image.flow))

    def _tell_of_new(self, rules: list[Rule]) -> None:
        old = set(self._rules.rules)
        for rule in (rule for rule in rules if rule not in old):
            for site in (start.site for start in rule.starts if start.site):
                self._context.run.log.story(
                    f"{rule.name}: found {site.symbol} ({site.kind}) at {site.address:#x} in {site.object}"
                )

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


def _placements(mappings: Iterable[procfs.Mapping]) -> set[tuple[int, int]]:
    """Each file, and where its first byte would be. Changing part of a mapping does not change that."""
    return {(mapping.inode, mapping.start - mapping.offset) for mapping in mappings}
