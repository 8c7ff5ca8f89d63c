"""Kill all of hwmon at one step of its guardian's. The steps are all that a target could notice."""

import itertools
import os
import signal
import socket

from hwmon.kernel.ptrace import Tracee
from hwmon.session.guardian import main as guardian


def kill_at(fatal_kind, fatal_number, log):
    """`log` gets the kind of each step, and the number and address of a ptrace request."""
    guard, front = guardian.guard, os.getpid()

    def watch(owner, name, log_fd):
        real, numbers = getattr(owner, name), itertools.count(1)

        def step(*arguments):
            details = (*arguments[1:3], 0)[:2] if owner is Tracee else (0, 0)
            os.write(log_fd, f"{name} {details[0]} {details[1]}\n".encode())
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
