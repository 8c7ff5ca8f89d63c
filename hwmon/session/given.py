"""The environment and ignored signals that hwmon was given, before bash and Python changed them.

scripts/hwmon saves them in variables. Without it, as under `python -m hwmon`, the environment is the one
that Python received, and the signals that Python ignores are taken to have had their default action.
"""

import itertools
import os
import signal

from hwmon.kernel import process, procfs

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def environment() -> list[bytes]:
    """Each entry as it came, in its order, even one that is repeated or has no `=`."""
    received = procfs.read("/proc/self/environ").split(b"\0")[:-1]  # Python may add LC_CTYPE to its copy.
    values = {name: value for name, _, value in (entry.partition(b"=") for entry in received)}
    if b"_HWMON_IGNORED" not in values:
        return received
    entries = []
    for number in itertools.count():
        if name := values.get(b"_HWMON_NAME_%d" % number):
            entries.append(name + b"=" + values[name])
        elif (entry := values.get(b"_HWMON_ENTRY_%d" % number)) is not None:
            entries.append(entry)
        else:
            break
    return entries


def ignored_only_by_python() -> list[signal.Signals]:
    ignored = int(os.environ.get("_HWMON_IGNORED", "0"), 16)
    return [number for number in _IGNORED_BY_PYTHON if not ignored & process.signal_bit(number)]
