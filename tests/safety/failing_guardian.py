"""Put hwmon's guardian, and nothing else, under strace."""

import ctypes
import os
import signal
import subprocess

from hwmon.kernel import procfs
from hwmon.session.guardian import main as guardian

PR_SET_PTRACER, ANY = 0x59616D61, ctypes.c_long(-1)


def trace_guardian(log, injection):
    """`injection` is strace's, as in ptrace:error=EIO:when=7, or "none". LOG.pid gets its id."""
    guard = guardian.guard

    def guard_under_strace(*arguments):
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANY)
        options = [] if injection == "none" else ["-e", f"inject={injection}"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = "setsid", "-f", "strace", "-qq", "-o", log, "-p", str(os.getpid()), *options
        subprocess.run(command, **streams)
        # strace counts from its first stop of ours, so the calls before that are not part of any moment.
        while not procfs.lineage(os.getpid()).tracer:
            os.sched_yield()
        with open(f"{log}.pid", "w") as file:
            file.write(str(os.getpid()))
        guard(*arguments)

    guardian.guard = guard_under_strace
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It still ends an attach, and does nothing afterwards.
