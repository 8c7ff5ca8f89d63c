"""Stream calls to a file as Chrome trace events, one on each line. report/trace_file.py frames them."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from hwmon.counting.calls.times import CUT_SHORT, FRAGMENT
from hwmon.counting.run_context import RunContext
from hwmon.kernel.machine import mpi_rank
from hwmon.kernel.perf import TIME_ENABLED_WORD, TIME_RUNNING_WORD
from hwmon.phrases import listed
from hwmon.plan import TraceSettings
from hwmon.result import Region, Status

_LINES_AT_A_TIME = 4096


class Named(Protocol):
    pid: int
    tid: int
    comm: str


class Trace:
    """The file of a run's calls. A failure to write ends the trace, and never the measurement."""

    def __init__(self, run: RunContext, settings: TraceSettings) -> None:
        self.is_open = True
        self.began = settings.began
        self.written: Counter[str] = Counter()
        self.waits_lost = 0
        self._run = run
        self._settings = settings
        self._lines: list[str] = []
        self._room = settings.limit
        self._size = 0
        self._failure: str | None = None
        self._labels: dict[tuple[str, int], str] = {}
        self._terms = run.counters.terms()
        self._keys = [json.dumps(recipe.event.name) for recipe in run.counters.recipes]
        self._plain = self._plain_words()
        self._template = ",".join(f"{key.replace('%', '%%')}:%d" for key in self._keys)
        os.ftruncate(settings.descriptor, 0)

    def new_track(self, pid: int, tid: int) -> "Track":
        return Track(self, pid, tid)

    def label(self, region: str, kind: int) -> str:
        if not (label := self._labels.get((region, kind))):
            category = "cut-short" if kind & CUT_SHORT else "fragment" if kind & FRAGMENT else "call"
            label = self._labels[region, kind] = f'"cat":"{category}","name":{json.dumps(region)}'
        return label

    def counts(self, words: Sequence[int]) -> str:
        """A call's exact counts, as the members of a JSON object.

        A single call is too short to scale a count by.
        """
        if not words:
            return ""
        if self._plain and words[TIME_ENABLED_WORD] == words[TIME_RUNNING_WORD]:
            return self._template % tuple([words[at] for at in self._plain])
        counts = zip(self._keys, self._run.counters.thread_counts(words).values(), strict=True)
        return ",".join(f"{key}:{count.value}" for key, count in counts if count.status is Status.COUNTED)

    def add(self, place: str, label: str, start: int, duration: int, counts: str) -> bool:
        if not self.is_open:
            return False
        times = f'"ts":{(start - self.began) / 1000:.3f},"dur":{duration / 1000:.3f}'
        line = f',{{"ph":"X",{place},{times},{label},"args":{{{counts}}}}}\n'
        self._room -= len(line)
        self.is_open = self._room >= 0
        if self.is_open:
            self._lines.append(line)
            if len(self._lines) >= _LINES_AT_A_TIME:
                self._flush()
        return self.is_open

    def finish(self, threads: Iterable[Named], regions: Sequence[Region]) -> None:
        """Name the tracks, and say what is missing."""
        rank = mpi_rank()
        processes = set()
        for thread in threads:
            self._add_name("thread_name", thread, thread.comm)
            if thread.pid not in processes:
                processes.add(thread.pid)
                prefix = "" if rank is None else f"rank {rank}: "
                self._add_name("process_name", thread, prefix + thread.comm)
        lacks = [self._what_is_missing(region for region in regions if not region.throttled)]
        if throttled := [region.name for region in regions if region.name and region.throttled]:
            lacks.append(
                f"The trace has only the first calls of {listed(throttled)}, since the slowdown limit was "
                "passed. --slowdown-limit none traces them all."
            )
        if message := " ".join(filter(None, lacks)):
            at_the_start = {"ph": "i", "s": "g", "pid": 0, "tid": 0, "ts": 0}
            self._add_event(
                {**at_the_start, "name": "hwmon: this trace is incomplete", "args": {"note": message}}
            )
        self._flush()
        if self._failure:
            message = f"The trace ends early, since it could not be written: {self._failure}."
        if message:
            self._run.log.note("trace-incomplete", message)

    def _what_is_missing(self, regions: Iterable[Region]) -> str | None:
        calls = {region.name: region.total.calls or 0 for region in regions if region.name}
        missing = {name: n - self.written[name] for name, n in calls.items() if n > self.written[name]}
        if not (missing or self.waits_lost) and self.is_open:
            return None
        lacks = f"The trace lacks {sum(missing.values()):,} of {sum(calls.values()):,} calls"
        lacks += f", of {listed(missing)}" if missing else ""
        lacks += f", and {self.waits_lost:,} waits" if self.waits_lost and self.is_open else ""
        if not self.is_open:
            cause = f"it stopped at {self._settings.limit / 1e6:,.0f} MB. Raise --trace-limit, or choose"
        else:
            cause = "they came faster than hwmon could write them, or their end was not seen. Choose"
        return f"{lacks}: {cause} calls with --skip-calls and --max-calls. The report has them all."

    def _plain_words(self) -> list[int]:
        """Where each event is one word of one group, the position of each."""
        recipes = self._run.counters.recipes
        terms = [self._terms.get(recipe.event.name, ()) for recipe in recipes]
        is_plain = len(self._run.counters.groups) == 1 and not any(r.event.lacks_kernel for r in recipes)
        if is_plain and all(len(parts) == 1 and parts[0][1] == 1 for parts in terms):
            return [parts[0][0] for parts in terms]
        return []

    def _add_name(self, kind: str, thread: Named, name: str) -> None:
        self._add_event(
            {"ph": "M", "pid": thread.pid, "tid": thread.tid, "name": kind, "args": {"name": name}}
        )

    def _add_event(self, event: dict[str, object]) -> None:
        self._lines.append(f",{json.dumps(event, separators=(',', ':'))}\n")

    def _flush(self) -> None:
        data = "".join(self._lines).encode()
        self._lines = []
        if self._failure:
            return
        descriptor = self._settings.descriptor
        done = 0
        try:
            while done < len(data):
                done += os.pwrite(descriptor, data[done:], self._size + done)
            self._size += done
        except OSError as error:  # The reader leaves out a line that has no end.
            self._failure = error.strerror
            self.is_open = False


class Track:
    """One thread's part of the trace. Times are those of the monotonic clock."""

    def __init__(self, trace: Trace, pid: int, tid: int) -> None:
        self.trace = trace
        self._place = f'"pid":{pid},"tid":{tid}'

    @property
    def is_open(self) -> bool:
        return self.trace.is_open

    def call(self, region: str, kind: int, start_ns: int, wall_ns: int, words: Sequence[int]) -> None:
        trace = self.trace
        if trace.is_open and trace.add(
            self._place, trace.label(region, kind), start_ns, wall_ns, trace.counts(words)
        ):
            trace.written[region] += 1

    def off_cpu(self, start_ns: int, wall_ns: int, what: str, details: Mapping[str, str]) -> None:
        label = f'"cat":"off-cpu","name":{json.dumps(what)}'
        self.trace.add(self._place, label, start_ns, wall_ns, json.dumps(details)[1:-1])

    def wait(self, start_ns: int, end_ns: int, what: str) -> None:
        label = f'"cat":"wait","name":{json.dumps(what)}'
        self.trace.add(self._place, label, start_ns, end_ns - start_ns, "")
