"""Wait for descriptors and deadlines."""

import heapq
import itertools
import select
import time
from collections.abc import Callable

Callback = Callable[[], object]
_LONGEST_WAIT = 3600.0


class Poller:
    """asyncio would do, but importing it takes longer than the rest of hwmon's start."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._readers: dict[int, Callback] = {}
        self._timers: list[tuple[float, int, Callback]] = []
        self._order = itertools.count()
        self.stopped = False

    def watch(self, fd: int, callback: Callback, edge: bool = False) -> None:
        """A ring needs `edge`: once its task is dead, it stays readable for ever."""
        self._epoll.register(fd, select.EPOLLIN | (select.EPOLLET if edge else 0))
        self._readers[fd] = callback

    def forget(self, fd: int) -> None:
        if self._readers.pop(fd, None):
            self._epoll.unregister(fd)

    def after(self, seconds: float, callback: Callback) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._order), callback))

    def every(self, seconds: float, callback: Callback) -> None:
        """Keeps to the beat, and skips the beats that it is too slow for."""
        start = time.monotonic()

        def tick() -> None:
            callback()
            self.after(seconds - (time.monotonic() - start) % seconds, tick)

        self.after(seconds, tick)

    def stop(self) -> None:
        self.stopped = True

    def run(self) -> None:
        while not self.stopped:
            self.run_once(self._timers[0][0] - time.monotonic() if self._timers else _LONGEST_WAIT)

    def run_once(self, wait: float) -> None:
        for fd, _ in self._epoll.poll(min(max(wait, 0), _LONGEST_WAIT)):
            if callback := self._readers.get(fd):
                callback()
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now and not self.stopped:
            heapq.heappop(self._timers)[2]()
