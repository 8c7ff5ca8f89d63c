"""Where the command starts. It loads the rest late, so that it can explain a limit that loading hits."""

import gc
import os
import sys

from hwmon.commands.signals import end_at_signals, exit_if_signalled
from hwmon.limits import explain_exhaustion, prepare_for_exhaustion

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""Modules and results are kept to the end, so looking among them for garbage only takes time."""


def main() -> None:
    """Never returns. Python's shutdown is a tenth of a short run, and would drop or print a late Ctrl-C."""
    try:
        end_at_signals()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        status = _run()
        if sys.stdout:
            sys.stdout.flush()
        exit_if_signalled()
        os._exit(status)
    finally:
        exit_if_signalled()


def _run() -> int:
    try:
        prepare_for_exhaustion()
        _take_name()
        from hwmon import cli

        return cli.main()
    except Exception as error:
        if not (exhausted := explain_exhaustion(error)):
            raise
    os.write(2, f"hwmon: {exhausted}\n".encode())
    return exhausted.status


def _take_name() -> None:
    """For ps and pkill, whichever script or interpreter was started."""
    if os.access("/proc/self/comm", os.W_OK):
        with open("/proc/self/comm", "wb", buffering=0) as name:
            name.write(b"hwmon")
