"""Sample where threads are, and name the functions."""

import os
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hwmon.events.planning import CounterPlan
from hwmon.journal import Journal
from hwmon.kernel import perf, procfs, ring
from hwmon.kernel.poller import Poller
from hwmon.kernel.ring import RingBudget
from hwmon.plan import Sampling
from hwmon.result import Hotspot, Note, Profile, Region, ThreadProfile
from hwmon.session.gate import Gate
from hwmon.symbols.process import UNKNOWN, ProcessImage, SymbolFiles

PERF_RECORD_THROTTLE = 5
_SAMPLE = struct.Struct("QII")
_CHAIN_START = _SAMPLE.size + 8
_CONTEXT_MARKERS = (1 << 64) - 4096
_KERNEL_HALF = 1 << 63
_KERNEL = ("[kernel]", "[kernel]", 0)
_LARGEST_RING = 1 << 20
_DRAIN_SECONDS = 0.05
_FEW_SAMPLES = 20

Place = tuple[str, str, int]
"""A function, its object, and an address in that."""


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
    def __init__(
        self,
        plan: Sampling,
        counters: CounterPlan,
        files: SymbolFiles,
        gate: Gate,
        poller: Poller,
        journal: Journal,
    ) -> None:
        self.gate, self.budget = gate, RingBudget()
        self._plan, self._files, self._poller, self._journal = plan, files, poller, journal
        self._event, attr, suitable_period = counters.sampled()
        self._period = plan.period or suitable_period
        wanted = perf.PERF_SAMPLE_IP | perf.PERF_SAMPLE_TID | perf.PERF_SAMPLE_CALLCHAIN * plan.stacks
        self._attr = attr._replace(sample_period=self._period, sample_type=wanted).monotonic()
        self._samplers: set[Sampler] = set()
        self._images: dict[int, ProcessImage] = {}
        self._stacks: defaultdict[tuple[int, int], Counter[tuple[Place, ...]]] = defaultdict(Counter)
        self._names: dict[int, str] = {}
        self._lost = 0
        # An address means something only while its process lives, so do not wait for a ring to fill.
        poller.every(_DRAIN_SECONDS, self._drain_all)

    def open(self, tid: int, cpu: int, from_exec: bool, always: bool) -> Sampler:
        at_exec = from_exec and always and self.gate.on
        flags = perf.ATTR_DISABLED | perf.ATTR_EXCLUDE_CALLCHAIN_KERNEL | perf.ATTR_ENABLE_ON_EXEC * at_exec
        sampler = Sampler(self, self._attr.with_flags(flags), tid, cpu, int(always))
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
        self._images[pid] = ProcessImage(pid, self._files)

    def profile(self, names: Mapping[int, str], regions: Sequence[Region]) -> Profile:
        self._drain_all()
        names = {**self._names, **names}
        threads = tuple(
            ThreadProfile(pid, tid, names[tid], stacks.total(), self._hotspots([stacks]))
            for (pid, tid), stacks in sorted(self._stacks.items())
        )
        folded: Counter[str] = Counter()
        for (_, tid), stacks in self._stacks.items() if self._plan.stacks else ():
            for stack, samples in stacks.items():
                frames = (names[tid], *(place[0] for place in reversed(stack)))
                folded[";".join(frame.replace(";", ":") for frame in frames)] += samples
        samples = sum(thread.samples for thread in threads)
        hotspots = self._hotspots(self._stacks.values())
        profile = Profile(self._event, self._period, samples, self._lost, hotspots, threads, dict(folded))
        self._journal.add(*self._blind_spots(profile, regions))
        return profile

    def _blind_spots(self, profile: Profile, regions: Sequence[Region]) -> Iterator[Note]:
        counts = (region.total.counts.get(self._event) for region in regions)
        expected = max((count.value or 0 for count in counts if count), default=0) / self._period
        user_only = self._attr.flags & perf.ATTR_EXCLUDE_KERNEL
        if profile.lost:
            yield Note("samples-lost", f"{profile.lost} samples were lost. Use a longer sampling period.")
        elif user_only and profile.samples < 0.8 * expected - _FEW_SAMPLES:
            yield Note(
                "samples-incomplete",
                f"The samples stand for {profile.samples / expected:.0%} of {self._event}. The rest fell in "
                "the kernel, which -uk samples too, or in threads that ran for less than a period.",
            )
        elif not profile.samples:
            yield Note(
                "no-samples",
                f"No thread counted {self._period} of {self._event}, so there are no samples. "
                "Use a shorter period with --long-smpl-periods.",
            )
        for spot in profile.hotspots:
            if spot.function == UNKNOWN and spot.samples > profile.samples / 10:
                yield Note(
                    "unnamed-samples",
                    f"No symbol covers the hot code in {spot.object}. If it is stripped, install its debug "
                    "package or give --symbol-file.",
                )

    def _hotspots(self, threads: Iterable[Counter[tuple[Place, ...]]]) -> tuple[Hotspot, ...]:
        found: Counter[tuple[str, str, int | None]] = Counter()
        for stacks in threads:
            for ((function, path, address), *_), samples in stacks.items():
                found[function, path, None if self._plan.per_function else address] += samples
        top = found.most_common(self._plan.top)
        return tuple(Hotspot(function, path, samples, address) for (function, path, address), samples in top)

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
                self._journal.note(
                    "sampling-throttled",
                    "The kernel skipped samples to limit their rate. Use a longer period.",
                )
        current = {replaced}
        for body, count in samples.items():
            address, pid, tid = _SAMPLE.unpack_from(body)
            if pid not in self._images:
                self._images[pid] = ProcessImage(tid, self._files)
            elif pid not in current:
                self._images[pid].refresh(tid)
            current.add(pid)
            if tid not in self._names:
                self._names[tid] = procfs.comm(tid) or UNKNOWN
            chain = [word for word in memoryview(body[_CHAIN_START:]).cast("Q") if word < _CONTEXT_MARKERS]
            # A return address may be the first byte of the next function.
            callers = [word - 1 for word in chain[address < _KERNEL_HALF :]]
            places = (self._place(pid, at) for at in (address, *callers))
            self._stacks[pid, tid][tuple(places)] += count

    def _place(self, pid: int, address: int) -> Place:
        if address >= _KERNEL_HALF:
            return _KERNEL
        function, path, in_file = self._images[pid].describe(address)
        return function, path, 0 if self._plan.per_function else in_file
