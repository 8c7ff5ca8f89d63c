"""Start a guardian, relay what it says, and tell it of signals."""

import contextlib
import os
import pickle
import signal
import sys
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from typing import Any

from hwmon.errors import CannotMeasureError
from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.kernel.process import memory_file
from hwmon.limits import memory_limit
from hwmon.listener import Listener
from hwmon.plan import Plan
from hwmon.result import Result
from hwmon.session.guardian import main as guardian
from hwmon.session.launch import ENDING_SIGNALS, all_signals_blocked

_BOOTSTRAP = "import sys; file = open(int(sys.argv[1]), 'rb'); exec(file.readline())"
"""The rest of the code is in a file, since `pkill -f hwmon` would find it on the command line."""


class Front:
    """`owns_process` is true for the hwmon command, which may fork and catch signals. A library may not."""

    def __init__(self, listener: Listener, owns_process: bool) -> None:
        self.last_signal: int | None = None
        self._listener = listener
        self._owns_process = owns_process
        self._requests: int | None = None
        self._closing = allocate_lock()
        self.on_counting: Callable[[], object] = listener.counting
        self.surroundings: dict[str, Any] = {}
        """subprocess's cwd, stdout and stderr for a guardian that is spawned. The command inherits them."""

    def stop(self) -> None:
        """End the run that is under way. Any thread may call it."""
        with self._closing:
            self._request(guardian.END)

    @contextlib.contextmanager
    def catching_signals(self, plan: Plan) -> Iterator[None]:
        if not self._owns_process:
            yield
            return
        previous = {}
        for number in ENDING_SIGNALS:
            # The command must inherit what is ignored, and nohup means it. But a shell also has its
            # background jobs ignore SIGINT, which is how scripts end an attach.
            may_stay_ignored = plan.command or plan.load or number == signal.SIGHUP
            if signal.getsignal(number) != signal.SIG_IGN or not may_stay_ignored:
                previous[number] = signal.signal(number, self._on_signal)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def run(self, plan: Plan, counters: CounterPlan | None) -> Result:
        (their_requests, requests) = os.pipe()
        (replies, their_replies) = os.pipe()
        os.set_blocking(requests, False)
        wait: Callable[[], object] | None = None
        try:
            with all_signals_blocked() as blocked:
                try:
                    job = guardian.Job(plan, counters, their_requests, their_replies, blocked)
                    wait = self._fork(job, (requests, replies)) if self._owns_process else self._spawn(job)
                finally:
                    os.close(their_replies)
                self._requests = requests
                if self.last_signal:
                    self._request(self.last_signal)
                if self._owns_process:
                    # A handler in Python is too late for a signal that comes just as we begin to wait.
                    signal.set_wakeup_fd(requests, warn_on_full_buffer=False)
            if plan.command:
                self._request(guardian.LAUNCH)
            outcome, guardian_stays = self._relay(replies)
            if guardian_stays:
                wait = None
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
        finally:
            with self._closing:
                self._requests = None
            if self._owns_process:
                signal.set_wakeup_fd(-1)
            os.close(their_requests)  # Only now, since Python prints a traceback if a wakeup meets EPIPE.
            os.close(requests)
            os.close(replies)
            with contextlib.suppress(ChildProcessError):  # The host may ignore SIGCHLD, or reap for itself.
                if wait:
                    wait()

    def _on_signal(self, number: int, _frame: object) -> None:
        self.last_signal = number
        self._listener.signalled(number)

    def _request(self, number: int) -> None:
        if self._requests is not None:
            with contextlib.suppress(OSError):
                os.write(self._requests, bytes([number]))

    def _relay(self, replies: int) -> tuple[Result | Exception, bool]:
        with open(replies, "rb", closefd=False) as messages:
            while True:
                try:
                    method, arguments = pickle.load(messages)
                except (EOFError, pickle.UnpicklingError):
                    raise _explain_silence() from None
                if method == "outcome":
                    return arguments[0], arguments[1]
                if method == "counting":
                    self.on_counting()
                else:
                    getattr(self._listener, method)(*arguments)

    @staticmethod
    def _fork(job: guardian.Job, ours: tuple[int, ...]) -> Callable[[], object]:
        pid = os.fork()
        if pid == 0:
            for fd in ours:
                os.close(fd)
            guardian.guard(job)
        return lambda: os.waitpid(pid, 0)

    def _spawn(self, job: guardian.Job) -> Callable[[], object]:
        """A fork of the host would hold its locks, and keep its other children's pipes open."""
        import subprocess

        with open(memory_file(), "w+b") as file:
            paths = [os.path.abspath(path) for path in sys.path]
            file.write(
                f"sys.path[:] = {paths!a}; from {guardian.__name__} import main; main(file)\n".encode()
            )
            pickle.dump(job, file)
            file.seek(0)
            command = [sys.executable, "-c", _BOOTSTRAP, str(file.fileno()), guardian.NAME]
            fds = file.fileno(), job.requests, job.replies
            return subprocess.Popen(command, pass_fds=fds, **self.surroundings).wait


def _explain_silence() -> CannotMeasureError:
    """A guardian that has run out of memory may have too little left to say so."""
    who = f"hwmon's {guardian.NAME} process"
    if limit := memory_limit():
        return CannotMeasureError(f"{who} ended without a result, probably out of memory: {limit}")
    return CannotMeasureError(
        f"{who} was killed, so there is no result. End hwmon by its own PID; the guardian then cleans up."
    )
