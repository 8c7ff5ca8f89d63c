"""Switch counting on and off: after a delay, or through perf stat's --control protocol."""

import bisect
import contextlib
import os
import time
from collections.abc import Callable
from typing import Protocol

from hwmon.errors import UsageError
from hwmon.kernel.poller import Poller
from hwmon.listener import NoteLog
from hwmon.plan import GateSettings

_ACKNOWLEDGEMENT = b"ack\n\0"  # perf sends the terminator too, and harnesses read five bytes.


class Switchable(Protocol):
    def switch(self, on: bool) -> None: ...


class Gate:
    """`now` is a clock that stands still while counting is off."""

    def __init__(self, plan: GateSettings, poller: Poller, log: NoteLog) -> None:
        self.on = plan.start and not plan.delay
        self.ever_on = self.on
        self.in_use = not self.on or plan.control is not None
        self.now: Callable[[], int] = self._gated_time if self.in_use else time.monotonic_ns
        self.members: set[Switchable] = set()
        self._delay = plan.delay
        self._poller = poller
        self._log = log
        self._time_off = 0
        self._off_since = time.monotonic_ns()
        self._restarts: list[int] = []
        """When counting came on, by `now`. `_times_off` has 0, and then how long it had been off by each."""
        self._times_off = [0]
        self._unread = b""
        if plan.control:
            self._commands, *self._replies = _open_control(plan.control)
            poller.watch(self._commands, self._obey)

    def start(self) -> None:
        if self._delay:
            self._poller.after(self._delay, lambda: self.switch(True))

    def switch(self, on: bool) -> None:
        if on == self.on:
            return
        if on:
            self._restarts.append(self._gated_time())
            self._time_off += time.monotonic_ns() - self._off_since
            self._times_off.append(self._time_off)
        else:
            self._off_since = time.monotonic_ns()
        self.on = on
        self.ever_on = True
        for member in self.members:
            member.switch(on)
        self._log.story(f"counting switched {'on' if on else 'off'}")

    def was_off(self, start: int, end: int) -> bool:
        """Whether counting was off between two readings of `now`, of which the second has just been taken."""
        return not self.on or bool(self._restarts and start <= self._restarts[-1] <= end)

    def real_time(self, gated: int) -> int:
        return gated + self._times_off[bisect.bisect_right(self._restarts, gated)]

    def _gated_time(self) -> int:
        return (time.monotonic_ns() if self.on else self._off_since) - self._time_off

    def _obey(self) -> None:
        if not (received := os.read(self._commands, 4096)):
            self._poller.forget(self._commands)
        *lines, self._unread = (self._unread + (received or b"\n")).replace(b"\0", b"\n").split(b"\n")
        if self._unread in (b"enable", b"disable"):  # perf takes these without a newline.
            lines = [*lines, self._unread]
            self._unread = b""
        for command in filter(None, (line.decode(errors="replace").strip().lower() for line in lines)):
            if command in ("enable", "disable"):
                self.switch(command == "enable")
            elif command == "stop":
                self._poller.stop()
            elif command != "ping":
                self._log.note(
                    "unknown-control-command",
                    f"The control command {command[:40]!r} did nothing. Send enable, disable, ping or stop.",
                )
            for reply in self._replies:
                with contextlib.suppress(BlockingIOError, BrokenPipeError):
                    os.write(reply, _ACKNOWLEDGEMENT)


def _open_control(text: str) -> list[int]:
    kind, _, names = text.partition(":")
    kind = kind.strip().lower()
    ends = [name.strip() for name in names.split(",") if name.strip()]
    if kind not in ("fifo", "fd") or not 1 <= len(ends) <= 2:
        raise UsageError(f"--control takes fifo:CTL[,ACK] or fd:CTL[,ACK], not {text!r}.")
    fds = []
    for end in ends:
        try:
            # Opened for both, a FIFO needs no peer yet and never reads as ended.
            fds.append(os.open(end, os.O_RDWR | os.O_NONBLOCK) if kind == "fifo" else os.dup(int(end)))
            is_file = os.path.isfile(fds[-1])
        except (OSError, ValueError, OverflowError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not a descriptor"
            raise UsageError(f"--control cannot use {end}: {cause}. Make a FIFO with mkfifo.") from None
        if is_file:
            raise UsageError(f"--control needs a FIFO, and {end} is a plain file. Make one with mkfifo.")
    return fds
