"""The threads and processes that are being sampled, kept up to date from the kernel's records."""

import struct
from typing import NamedTuple

from hwmon.kernel import procfs, ring
from hwmon.kernel.sandbox import namespaces
from hwmon.result import KERNEL, UNKNOWN
from hwmon.session.sampling.libraries import is_openmp_runtime
from hwmon.session.sampling.taking.accounts import Accounts
from hwmon.session.sampling.taking.events import Record
from hwmon.session.sampling.taking.kernel_time import KernelTime
from hwmon.session.sampling.taking.process_code import ProcessCode, mapping_in
from hwmon.session.sampling.taking.stacks import (
    IN_KERNEL,
    NO_CODE,
    follow_chain,
    join_to,
    stack_of,
    walk_sample,
)
from hwmon.session.sampling.taking.teams import Teams
from hwmon.session.sampling.taking.thread import ASLEEP, READY, RUNNING, Sleep, ThreadAccount, ThreadTime
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.unwinding.places import CodePlace, Stack
from hwmon.symbols.unwinding.walk import Walk

_KERNEL_HALF = 1 << 63
_BIRTH = struct.Struct("4I")


class SampledProcess:
    def __init__(self, code: ProcessCode) -> None:
        self.code = code
        self.tids: set[int] = set()
        self.teams: Teams | None = None
        self.maps_read_at = 0


class SampledThread:
    def __init__(self, process: SampledProcess, account: ThreadAccount, time: ThreadTime) -> None:
        self.process = process
        self.account = account
        self.time = time
        self.kernel: KernelTime | None = None
        self.queued_before = 0
        """How long it had waited for CPUs when sampling began, by the scheduler's count."""
        self.queue_read_at = 0
        """When that count was last read."""
        self.last_whole: tuple[list[CodePlace], list[int]] = [], []
        self.unwalkable_at: set[int] = set()
        """The addresses at which it has slept with a stack that did not lead to the root."""
        self.between_bodies: Sleep | None = None
        """The sleep of an OpenMP worker, whose path depends on what the program does meanwhile."""

    def placed(self, stack: Stack, when: int) -> Stack:
        teams = self.process.teams
        return teams.placed(self.account.tid, stack, when) if teams else stack


class SampleKind(NamedTuple):
    """What the samples are like. `period` is set if they are of time, and each thread's times are kept."""

    period: int | None
    is_user_only: bool
    names_kernel: bool
    has_frame_chain: bool


class Tasks:
    """`active` has the threads that may have run since the last look at them."""

    def __init__(self, files: SymbolFiles, kind: SampleKind) -> None:
        self._files = files
        self._sample_kind = kind
        self._period = kind.period
        self.threads: dict[int, SampledThread] = {}
        self.active: set[int] = set()
        self.accounts = Accounts()
        self.hears_births = True
        self.is_counted = True
        self.lost = 0
        self.heard_until = 0
        self.is_throttled = False
        self._processes: dict[int, SampledProcess] = {}
        self._in_kernel: dict[int, CodePlace] = {}
        self._lost_until = 0
        self._clock_offset = namespaces.own_clock_offset()

    def add_running(self, pid: int, tid: int, now: int) -> None:
        """Add a thread that the records have not told of from its birth."""
        if tid == pid and pid in self._processes:
            self._read_maps(self._processes[pid], now)
        if tid not in self.threads:
            is_running = procfs.stat(tid)[:1] == [b"R"]
            thread = self._new_thread(pid, tid, procfs.comm(tid), RUNNING if is_running else ASLEEP, now)
            thread.queued_before = procfs.queued_ns(tid) or 0

    def hear(self, records: list[Record], now: int) -> None:
        threads = self.threads
        active = self.active
        self.heard_until = now
        for when, kind, flags, tid, body in records:
            if kind == ring.PERF_RECORD_SWITCH:
                if thread := threads.get(tid):
                    thread.time.switched(when, flags)
                    active.add(tid)
                continue
            assert body
            if kind == ring.PERF_RECORD_SAMPLE:
                self._add_sample(when, tid, body.cast("Q"), now)
            elif kind == ring.PERF_RECORD_LOST:
                self.lost += body.cast("Q")[1]
                self._lost_until = now
            elif kind == ring.PERF_RECORD_THROTTLE:
                self.is_throttled = True
                self._lost_until = now
            else:
                self._hear_news(when, kind, flags, body)

    def _hear_news(self, when: int, kind: int, flags: int, body: memoryview) -> None:
        pid, tid = body[:8].cast("I")
        if kind == ring.PERF_RECORD_FORK and self.hears_births:
            self._born(when, *_BIRTH.unpack_from(body))
        elif kind == ring.PERF_RECORD_EXIT:
            self.end(_BIRTH.unpack_from(body)[2], when)
        elif kind == ring.PERF_RECORD_COMM:
            comm = bytes(body[8:]).partition(b"\0")[0].decode(errors="replace")
            if flags & ring.PERF_RECORD_MISC_COMM_EXEC:
                self._executed(when, pid, comm)
            elif tid in self.threads:
                self.threads[tid].account.comm = comm
        elif kind == ring.PERF_RECORD_MMAP2 and (process := self._processes.get(pid)):
            process.code.tid = tid
            process.code.add(mapping := mapping_in(body))
            if is_openmp_runtime(mapping.path):
                process.teams = process.teams or Teams()

    def _born(self, when: int, pid: int, parent_pid: int, tid: int, parent_tid: int) -> None:
        if tid in self.threads:  # We reached it before we heard of it.
            return
        if pid != parent_pid and (parent := self._processes.get(parent_pid)):
            self._processes[pid] = SampledProcess(parent.code.forked(tid))
            self._processes[pid].teams = parent.teams and Teams()
        comm = self.threads[parent_tid].account.comm if parent_tid in self.threads else procfs.comm(tid)
        self._new_thread(pid, tid, comm, READY, when)

    def _executed(self, when: int, pid: int, comm: str) -> None:
        """The old program's threads end here. `Accounts.keep` adds its first one's time to the new one's."""
        for tid in list(self._processes[pid].tids if pid in self._processes else ()):
            self.end(tid, when)
        self._processes[pid] = SampledProcess(ProcessCode(pid, self._files))
        thread = self._new_thread(pid, pid, comm, RUNNING, when)
        thread.queued_before = procfs.queued_ns(pid) or 0

    def _new_thread(self, pid: int, tid: int, comm: str, state: int, since: int) -> SampledThread:
        if pid not in self._processes:
            self._processes[pid] = SampledProcess(ProcessCode(tid, self._files))
            self._read_maps(self._processes[pid], since)
        process = self._processes[pid]
        account = ThreadAccount(pid, tid, comm or UNKNOWN)
        process.tids.add(tid)
        thread = self.threads[tid] = SampledThread(
            process, account, ThreadTime(state, since, self.is_counted)
        )
        if self._period and self._sample_kind.is_user_only:
            thread.kernel = KernelTime(self._period)
        self.active.add(tid)
        return thread

    def _read_maps(self, process: SampledProcess, now: int) -> None:
        process.maps_read_at = now
        process.code.read_maps()
        if any(is_openmp_runtime(mapping.path) for mapping in process.code.mappings):
            process.teams = process.teams or Teams()

    def _add_sample(self, when: int, tid: int, words: memoryview, now: int) -> None:
        address = words[0]
        pid = words[1] & 0xFFFFFFFF
        thread = self.threads.get(tid) or self._new_thread(pid, tid, procfs.comm(tid), RUNNING, when)
        process = thread.process
        code = thread.process.code
        code.begin_walk(tid, when + self._clock_offset)
        is_known = address >= _KERNEL_HALF or address in code.known or code.is_code(address)
        if not is_known and process.maps_read_at < now:  # mremap has no record.
            self._read_maps(process, now)
        walk = self._walk(thread, words[3:]) if len(words) > 3 else None
        stack: Stack = thread.placed(stack_of(walk), when) if walk else ()
        if address >= _KERNEL_HALF:
            stack = (self._kernel_place(address), *stack)
        elif not walk:
            stack = (code.known.get(address) or code.find(address) or NO_CODE,)
        thread.account.samples[stack] += 1
        if self._period:
            thread.time.advance(when, RUNNING)
            thread.account.add_ready_time(thread.time, stack)
        if thread.kernel:
            thread.kernel.sampled(stack, thread.time.cpu_ns, are_samples_lost=when <= self._lost_until)
            if walk and walk.is_whole:
                thread.kernel.learn(stack, walk, is_asleep=False)

    def _walk(self, thread: SampledThread, words: memoryview) -> Walk | None:
        code = thread.process.code
        chain = words[:0]
        if self._sample_kind.has_frame_chain:
            chain = words[1 : 1 + words[0]]
            words = words[1 + words[0] :]
        walk = walk_sample(code, words)
        if walk and walk.is_whole:
            thread.last_whole = walk.places, walk.tops
        elif walk and chain:
            follow_chain(walk, code, chain)
        elif walk:
            join_to(walk, *thread.last_whole)
        return walk

    def _kernel_place(self, address: int) -> CodePlace:
        if not self._sample_kind.names_kernel:
            return IN_KERNEL
        if address not in self._in_kernel:
            self._in_kernel[address] = CodePlace(KERNEL, address)
        return self._in_kernel[address]

    def count(self, is_counted: bool) -> None:
        self.is_counted = is_counted
        for thread in self.threads.values():
            thread.time.advance(self.heard_until, thread.time.state)
            thread.time.is_counted = is_counted

    def end(self, tid: int, when: int) -> None:
        if not (thread := self.threads.pop(tid, None)):
            return
        self.active.discard(tid)
        account = thread.account
        time = thread.time
        process = thread.process
        if self._period:
            time.advance(when, RUNNING)
            account.add_exact_times(
                time, thread.kernel.periods(time.cpu_ns) if thread.kernel else {}, self._period
            )
        self.accounts.keep(account, process.teams)
        process.tids.remove(tid)
        if not process.tids:
            process.code.close()
            del self._processes[account.pid]

    def end_all(self) -> None:
        for tid in list(self.threads):
            self.end(tid, self.heard_until)

    def all_accounts(self) -> list[ThreadAccount]:
        return [*self.accounts, *(thread.account for thread in self.threads.values())]

    def limit_memory(self) -> None:
        self.accounts.shorten_rare_stacks(thread.account for thread in self.threads.values())
