"""Where this measurement runs."""

import os

from hwmon._version import __version__
from hwmon.kernel import sysfs
from hwmon.kernel.mpi import find_rank
from hwmon.result import Machine


def mpi_rank() -> int | None:
    rank = find_rank()
    return rank.number if rank else None


def describe_machine() -> Machine:
    system = os.uname()
    return Machine(system.nodename, sysfs.cpu_name(), system.release, mpi_rank(), __version__)
