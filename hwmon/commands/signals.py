"""End the hwmon command at Ctrl-C, SIGTERM or SIGHUP, without a traceback.

This is in force from the start to the exit, except during a measurement, when `Front` takes the signals.
"""

import _signal  # type: ignore[import-not-found]  # `signal` loads enum, which takes 5 ms.
import os
import sys

_caught: int | None = None


def end_at_signals() -> None:
    for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        if _signal.getsignal(number) != _signal.SIG_IGN:
            _signal.signal(number, _unwind)
    if os.environ.pop("_HWMON_BLOCKED_SIGINT", None):  # By scripts/hwmon, while Python started.
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGINT])


def exit_if_signalled() -> None:
    """Python may drop the KeyboardInterrupt or turn it into another error, so ask this and not that."""
    if _caught:
        os._exit(128 + _caught)


def _unwind(number: int, _frame: object) -> None:
    """On its way out, the exception removes half-written files. A second signal does not wait for that."""
    global _caught
    exit_if_signalled()
    _caught = number
    # No exception can leave a destructor or a weak reference's callback, and each import runs one.
    sys.unraisablehook = lambda _: exit_if_signalled()
    raise KeyboardInterrupt
