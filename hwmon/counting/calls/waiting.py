"""The parts of a wall time that the patch engine's probes tell apart."""

from operator import add
from typing import NamedTuple


class Waiting(NamedTuple):
    """`wall_ns` went on OpenMP's and MPI's waits. `spin_ns` is the part of that spent on a CPU,
    and `lock_spin_ns` the part of the spinning that was for locks.

    `own_work_ns` went on the probes' rare work, such as waiting for hwmon. It is in no time on a CPU.
    """

    wall_ns: int = 0
    spin_ns: int = 0
    lock_spin_ns: int = 0
    own_work_ns: int = 0

    def plus(self, other: "Waiting") -> "Waiting":
        return Waiting(*map(add, self, other))


NO_WAITING = Waiting()
