"""The guardian's side of its conversation with the front process."""

import os
import pickle
import select

from hwmon.kernel.libc import retry
from hwmon.kernel.poller import Poller
from hwmon.listener import Listener
from hwmon.result import Note, Result

_RETRY_SECONDS = 0.01
_MOST_UNSENT = 16 << 20


class Channel(Listener):
    """Sends each call as a pickle. It never waits for a stopped front, since the target waits for us."""

    def __init__(self, fd: int, requests: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._requests = requests
        self.poller: Poller
        self._unsent = bytearray()
        self.undecided_signals = 0
        """Those that were read from the front, and wait to be told from a signal to the whole group."""

    def note(self, note: Note) -> None:
        self._send("note", note)

    def story(self, line: str) -> None:
        if len(self._unsent) < _MOST_UNSENT:
            self._send("story", line)

    def progress(self, text: str, fraction: float | None) -> None:
        self._send("progress", text, fraction)

    def snapshot(self, so_far: Result) -> None:
        if not self._unsent:  # The next one includes it.
            self._send("snapshot", so_far)

    def counting(self) -> None:
        self._send("counting")

    def wants_to_stop(self) -> bool:
        """Whatever the front says is a request to end, and so is its own end."""
        waiting = select.poll()
        waiting.register(self._requests, select.POLLIN)
        return bool(self.undecided_signals or waiting.poll(0))

    def finish(self, outcome: Result | Exception, stays: bool) -> None:
        """`stays` tells the front not to wait for the guardian's end."""
        retry(os.set_blocking, self._fd, True)
        pickle.dump(("outcome", (outcome, stays)), self)

    def write(self, part: bytes) -> None:
        """For `pickle.dump`, so that the front reads a large result while the rest is being pickled."""
        self._unsent += part
        retry(self._flush)

    def _send(self, method: str, *arguments: object) -> None:
        idle = not self._unsent
        self._unsent += pickle.dumps((method, arguments))
        if idle:
            self._flush()

    def _flush(self) -> None:
        try:
            while self._unsent:
                del self._unsent[: os.write(self._fd, self._unsent)]
        except BlockingIOError:
            self.poller.after(_RETRY_SECONDS, self._flush)
        except BrokenPipeError:
            self._unsent.clear()
