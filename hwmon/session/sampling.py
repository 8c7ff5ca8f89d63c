"""Sample where threads are, and name the functions."""

import os
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable

from hwmon.counting.run_context import RunContext
from hwmon.counting.thread_table import ThreadRow
from hwmon.kernel import perf, procfs, ring
from hwmon.kernel.ring import RingBudget
from hwmon.plan import Sampling
from hwmon.result import UNKNOWN, Hotspot, Profile, ThreadProfile
from hwmon.session.hot_lines import HotLines
from hwmon.session.sample_probe import sample_ns
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.process.sample_names import KERNEL_HALF, Place, SampleNames, Unnamed

PERF_RECORD_THROTTLE = 5
_SAMPLE = struct.Struct("QII")
_CHAIN_START = _SAMPLE.size + 8
_CONTEXT_MARKERS = (1 << 64) - 4096
_LARGEST_RING = 1 << 20
_DRAIN_SECONDS = 0.05


class Sampler:
    """One sampling event. It runs while the gate is on and its thread is in some region."""

    def __init__(self, profiler: "Profiler", attr: perf.Attr, tid: int, cpu: int, depth: int) -> None:
        self._profiler, self._depth = profiler, depth
        self._fd = perf.open_event(attr, tid, cpu)
        try:
            self.ring = profiler.budget.open(tid, cpu, 0, _LARGEST_RING)
        except OSError as error:
            os.close(self._fd)
            raise perf.OpenError(error, attr, tid, cpu) from None
        perf.share_ring(self._fd, self.ring.fd)

    def nest(self, change: int) -> None:
        self._depth += change
        self.switch(self._profiler.gate.on)

    def switch(self, on: bool) -> None:
        perf.switch(self._fd, on and self._depth > 0)

    def close(self) -> None:
        os.close(self._fd)
        self._profiler.retire(self)


class Profiler:
    def __init__(self, run: RunContext, plan: Sampling, files: SymbolFiles) -> None:
        self.gate, self.budget = run.gate, RingBudget()
        self._plan, self._poller, self._log = plan, run.poller, run.log
        self._always = not run.plan.triggers.regions or run.plan.events.cpus is not None
        self._event, attr, suitable_period = run.counters.sampled()
        self._period = plan.period or suitable_period
        wanted = perf.PERF_SAMPLE_IP | perf.PERF_SAMPLE_TID | perf.PERF_SAMPLE_CALLCHAIN * plan.stacks
        self._attr = attr._replace(sample_period=self._period, sample_type=wanted).monotonic()
        self._samplers: set[Sampler] = set()
        self._places = SampleNames(files, with_addresses=plan.per_line or not plan.per_function)
        self._work = files.work
        self._samples: defaultdict[tuple[int, int], Counter[tuple[Place | Unnamed, ...]]] = defaultdict(
            Counter
        )
        self._stacks: defaultdict[tuple[int, int], Counter[tuple[Place, ...]]] = defaultdict(Counter)
        self._names: dict[int, str] = {}
        self._lost = 0
        # An address means something only while its process lives, so do not wait for a ring to fill.
        run.poller.every(_DRAIN_SECONDS, self._drain_all)

    def open(self, tid: int, from_exec: bool, cpu: int = -1) -> Sampler:
        at_exec = from_exec and self._always and self.gate.on
        flags = perf.ATTR_DISABLED | perf.ATTR_EXCLUDE_CALLCHAIN_KERNEL | perf.ATTR_ENABLE_ON_EXEC * at_exec
        sampler = Sampler(self, self._attr.with_flags(flags), tid, cpu, int(self._always))
        if not from_exec:
            sampler.switch(self.gate.on)
        self._samplers.add(sampler)
        self.gate.members.add(sampler)
        self._poller.watch(sampler.ring.fd, lambda: self._drain(sampler), edge=True)
        return sampler

    def retire(self, sampler: Sampler) -> None:
        self._drain(sampler)
        self._samplers.remove(sampler)
        self.gate.members.remove(sampler)
        self._poller.forget(sampler.ring.fd)
        self.budget.close(sampler.ring)

    def forget(self, pid: int) -> None:
        """The process has called exec, and the samples so far belong to the program before."""
        for sampler in self._samplers:
            self._drain(sampler, replaced=pid)
        self._places.executed(pid)

    def profile(self, rows: Iterable[ThreadRow]) -> Profile:
        self._drain_all()
        self._name_the_rest()
        with self._work.watched("Reading the lines of the samples", may_be_cut=False):
            lines = self._hot_lines() if self._plan.per_line else None
        names = self._names | {row.tid: row.comm for row in rows}
        threads = tuple(
            ThreadProfile(pid, tid, names[tid], stacks.total(), self._hotspots([stacks], lines))
            for (pid, tid), stacks in sorted(self._stacks.items())
        )
        folded: Counter[str] = Counter()
        if self._plan.stacks:
            for (_, tid), stacks in self._stacks.items():
                for stack, samples in stacks.items():
                    frames = (names[tid], *(place[0] for place in reversed(stack)))
                    folded[";".join(frame.replace(";", ":") for frame in frames)] += samples
        samples = sum(thread.samples for thread in threads)
        hotspots = self._hotspots(self._stacks.values(), lines)
        if lines:
            lines.explain(hotspots, samples, self._log)
        user_only = bool(self._attr.flags & perf.ATTR_EXCLUDE_KERNEL)
        return Profile(
            self._event, self._period, samples, self._lost, hotspots, threads, dict(folded), user_only
        )

    def added_ns(self) -> dict[int, float]:
        """After `profile`: what the samples cost each thread."""
        each = sample_ns(self._attr) if self._stacks else 0
        return {tid: each * stacks.total() for (_, tid), stacks in self._stacks.items()}

    def _name_the_rest(self) -> None:
        self._places.finish()
        while self._samples:
            thread, stacks = self._samples.popitem()
            for stack, samples in stacks.items():
                self._stacks[thread][tuple(map(self._places.settled, stack))] += samples

    def _hot_lines(self) -> HotLines:
        innermost = (stack[0] for stacks in self._stacks.values() for stack in stacks)
        return HotLines(innermost, self._places.binaries)

    def _hotspots(
        self, threads: Iterable[Counter[tuple[Place, ...]]], lines: HotLines | None
    ) -> tuple[Hotspot, ...]:
        found: Counter[Place] = Counter()
        for stacks in threads:
            for stack, samples in stacks.items():
                found[stack[0]] += samples
        if lines:
            return lines.top(found, self._plan.top)
        return tuple(
            Hotspot(function, path, samples, None if self._plan.per_function else address)
            for (function, path, address), samples in found.most_common(self._plan.top)
        )

    def _drain_all(self) -> None:
        for sampler in self._samplers:
            self._drain(sampler)

    def _drain(self, sampler: Sampler, replaced: int | None = None) -> None:
        samples: Counter[bytes] = Counter()
        for kind, _, body in ring.records(sampler.ring.take()):
            if kind == ring.PERF_RECORD_SAMPLE:
                samples[body] += 1
            elif kind == ring.PERF_RECORD_LOST:
                self._lost += struct.unpack_from("QQ", body)[1]
            elif kind == PERF_RECORD_THROTTLE:
                self._log.note(
                    "sampling-throttled",
                    "The kernel skipped samples to limit their rate. Use a longer period.",
                )
        current = {replaced}
        for body, count in samples.items():
            address, pid, tid = _SAMPLE.unpack_from(body)
            if pid not in current or not self._places.knows(pid):
                self._places.look_at(pid, tid)
            current.add(pid)
            if tid not in self._names:
                self._names[tid] = procfs.comm(tid) or UNKNOWN
            chain = [word for word in memoryview(body[_CHAIN_START:]).cast("Q") if word < _CONTEXT_MARKERS]
            # A return address may be the first byte of the next function.
            callers = [word - 1 for word in chain[address < KERNEL_HALF :]]
            places = (self._places.place(pid, tid, at) for at in (address, *callers))
            self._samples[pid, tid][tuple(places)] += count
