"""Spread long work on new files over several CPUs.

A helper is a fork that does a share of the work only for what it learns, and hands that over as a cache
would. So the caller still does all of the work, in order, and a helper that fails costs only time.
"""

import contextlib
import gc
import os
import signal
from collections.abc import Callable, Sequence
from typing import BinaryIO, Generic, TypeVar

import msgspec

from hwmon.kernel import process
from hwmon.kernel.libc import retry
from hwmon.symbols.cache.facts import Answers, Facts
from hwmon.symbols.slow_work import SlowWork

_BETWEEN_LOOKS = 64
"""So many items are done before each decision to fork. The first build tables that helpers then share."""
_SMALLEST_SHARE, _MOST_SHARES = 200, 4

T = TypeVar("T")
_answers_by_entry = msgspec.msgpack.Decoder(dict[str, Answers])


class SharedWork(Generic[T]):
    """`task` must only read and compute. `facts` gives those of the files that are open."""

    def __init__(self, work: SlowWork, facts: Callable[[], list[Facts]], task: Callable[[T], None]) -> None:
        self._work = work
        self._facts = facts
        self._task = task
        self._helpers: list[int] = []
        self._pipes: dict[int, int] = {}
        """By the position at which each helper's share begins."""

    def do(self, text: str, items: Sequence[T]) -> None:
        learnt = self._learnt()
        try:
            for at, item in enumerate(self._work.each(text, items)):
                if at in self._pipes:
                    self._read_answers(self._pipes[at])
                elif at % _BETWEEN_LOOKS == 0 and not self._pipes:
                    before = learnt
                    learnt = self._learnt()
                    if learnt - before >= _BETWEEN_LOOKS:
                        self._share_out(items, at)
                self._task(item)
        finally:
            self._end_helpers()

    def _learnt(self) -> int:
        return sum(facts.learnt for facts in self._facts())

    def _share_out(self, items: Sequence[T], first: int) -> None:
        left = len(items) - first
        shares = min(left // _SMALLEST_SHARE, len(os.sched_getaffinity(0)), _MOST_SHARES)
        for number in range(1, shares):
            start, stop = (first + left * n // shares for n in (number, number + 1))
            with self._work.unwatched(), contextlib.suppress(OSError):
                self._pipes[start], written = os.pipe()
                with open(written, "wb") as pipe:
                    self._start_helper(items[start:stop], pipe)

    def _start_helper(self, share: Sequence[T], pipe: BinaryIO) -> None:
        parent = os.getpid()
        if pid := os.fork():
            self._helpers.append(pid)
            return
        try:
            process.end_with(parent)
            gc.disable()  # It would write to every page that is shared with the parent.
            for item in share:
                self._task(item)
            pipe.write(msgspec.msgpack.encode({facts.name: facts.sure_answers for facts in self._facts()}))
            pipe.flush()
        finally:
            os._exit(0)

    def _read_answers(self, pipe: int) -> None:
        with contextlib.suppress(OSError, msgspec.DecodeError), open(pipe, "rb", closefd=False) as file:
            answers = _answers_by_entry.decode(file.read())
            for facts in self._facts():
                facts.adopt(answers.get(facts.name, {}))

    def _end_helpers(self) -> None:
        with self._work.unwatched() if self._pipes else contextlib.nullcontext():
            for pid in self._helpers:
                retry(os.kill, pid, signal.SIGKILL)
                retry(os.waitpid, pid, 0)
            for pipe in self._pipes.values():
                os.close(pipe)
