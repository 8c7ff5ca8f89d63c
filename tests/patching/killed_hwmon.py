"""hwmon, killed whole at one step of its guardian's: killed_hwmon.py LOG KIND NUMBER [ARGUMENT]...

The steps are all that a target could notice. LOG gets the kind of each, and the number of a ptrace request.
"""

import itertools
import os
import signal
import socket
import sys

from hwmon import cli
from hwmon.kernel.ptrace import Tracee
from hwmon.session.guardian import main as guardian

log, fatal_kind, fatal_number = sys.argv.pop(1), sys.argv.pop(1), int(sys.argv.pop(1))
guard, front = guardian.guard, os.getpid()


def watch(owner, name, log_fd):
    real, numbers = getattr(owner, name), itertools.count(1)

    def step(*arguments):
        os.write(log_fd, f"{name} {arguments[1] if owner is Tracee else 0}\n".encode())
        if name == fatal_kind and next(numbers) == fatal_number:
            os.kill(front, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*arguments)

    setattr(owner, name, step)


def guard_until_killed(*arguments):
    log_fd = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for owner, name in (Tracee, "request"), (os, "pwrite"), (socket.socket, "sendmsg"):
        watch(owner, name, log_fd)
    guard(*arguments)


guardian.guard = guard_until_killed
sys.exit(cli.main())
