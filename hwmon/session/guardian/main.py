"""The guardian: a child of hwmon that is the tracer and the target's parent.

Debug registers and traps outlive their tracer and then kill the target. So the process that the user
can see and kill traces nothing, and the guardian disarms everything when that process ends in any way.
"""

import contextlib
import gc
import math
import os
import pickle
import select
import signal
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, NoReturn

from hwmon.events.scheduling.counter_plan import CounterPlan
from hwmon.failure import explain_failure
from hwmon.kernel import process
from hwmon.kernel.poller import Poller
from hwmon.plan import Plan
from hwmon.result import Result
from hwmon.session.guardian.channel import Channel
from hwmon.session.launch import Inheritance
from hwmon.session.run import Run

if TYPE_CHECKING:
    from hwmon.session.simulated.run import SimulatedRun

NAME = "hwm-guardian"
"""Out of reach of `pkill hwmon` and `pkill -f hwmon`."""
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""What is read of a program's code is kept, and going over it again and again would hold the target up."""
END = 0
"""The request to end the run, since what it was to measure is over."""
LAUNCH = 255
"""The request to start the command. Before it come the signals that only the front was there to receive."""
_GROUP_SIGNAL_SECONDS = 0.05


class Job(NamedTuple):
    plan: Plan
    counters: CounterPlan | None
    requests: int
    """A pipe. Each byte is a signal that the front has received, LAUNCH or END. It ends with the front."""
    replies: int
    blocked: Collection[int]
    """The signals that the command is to start with blocked."""


def guard(job: Job) -> NoReturn:
    """Call it with all signals blocked."""
    plan, counters, requests, replies, blocked = job
    run = None
    try:
        channel = Channel(replies, requests)
        try:
            process.set_name(NAME)
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            channel.poller = poller = Poller()
            if plan.command and not _wait_for_launch(requests):
                os._exit(0)
            run = _new_run(plan, counters, channel, poller)
            if not plan.command:
                os.setsid()
            poller.watch(requests, _Requests(plan, run, channel, requests).read)
            outcome: Result | Exception = run.measure(Inheritance(blocked))
        except Exception as error:
            outcome = failure = explain_failure(error)
            with contextlib.suppress(Exception):  # hwmon ends with the command, whose failure comes first.
                status = run and run.wait_for_command(lambda s: not select.select([requests], [], [], s)[0])
                failure.status = status or failure.status
        release = run and run.unfinished_release
        with contextlib.suppress(Exception):
            channel.finish(outcome, stays=bool(release))
        if release:
            os.closerange(0, 3)  # Whoever reads hwmon's output must not wait for us.
            release.wait(math.inf)
    finally:
        os._exit(0)


def _wait_for_launch(requests: int) -> bool:
    """Returns False if the front is gone. Its signals become pending here, and `Child` passes them on."""
    while request := os.read(requests, 1):
        if request[0] == LAUNCH:
            return True
        signal.raise_signal(request[0])
    return False


def _new_run(
    plan: Plan, counters: CounterPlan | None, channel: Channel, poller: Poller
) -> "Run | SimulatedRun":
    if counters is not None:
        return Run(plan, counters, channel, poller)
    from hwmon.session.simulated.run import SimulatedRun

    return SimulatedRun(plan, channel, poller)


class _Requests:
    def __init__(self, plan: Plan, run: "Run | SimulatedRun", channel: Channel, fd: int) -> None:
        self._plan = plan
        self._run = run
        self._channel = channel
        self._fd = fd
        self._poller = channel.poller
        self._shared_at: dict[int, float] = {}

    def read(self) -> None:
        if not (numbers := os.read(self._fd, 64)):
            self._poller.stop()
        elif max(numbers) == END and isinstance(self._run, Run):
            self._run.end_soon()
        elif self._plan.command:
            self._channel.undecided_signals += 1
            self._poller.after(_GROUP_SIGNAL_SECONDS, lambda: self._interrupt_unless_shared(numbers[0]))
        else:
            self._run.interrupt(next(number for number in numbers if number != END))

    def _interrupt_unless_shared(self, number: int) -> None:
        self._channel.undecided_signals -= 1
        # We stay in the command's process group. If we have the signal too, so has the command,
        # and what happens next is up to it. timeout(1) signals hwmon and then the group.
        if signal.sigtimedwait([number], 0):
            self._shared_at[number] = time.monotonic()
        elif time.monotonic() - self._shared_at.get(number, 0) > _GROUP_SIGNAL_SECONDS:
            self._run.interrupt(number)


def main(file: BinaryIO) -> NoReturn:
    """The entry of a guardian that is a new interpreter."""
    with file:
        job = pickle.load(file)
    os.set_inheritable(job.requests, False)
    os.set_inheritable(job.replies, False)
    guard(job)
