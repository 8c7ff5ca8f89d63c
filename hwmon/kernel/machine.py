"""Where this measurement runs: the machine, and the rank in a parallel job that a launcher has given it."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from hwmon._version import __version__
from hwmon.kernel import procfs, sysfs
from hwmon.result import Machine

# The variable with the rank, and those that may hold the job's size. A launcher passes on the variables
# of the resource manager around it, so the managers come last.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_RANK": ("OMPI_COMM_WORLD_SIZE",),
    "PMIX_RANK": ("PMI_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS"),
    "PMI_RANK": ("PMI_SIZE",),  # MPICH and Intel MPI
    "PMI_ID": (),  # the same with -pmi-port
    "MV2_COMM_WORLD_RANK": ("MV2_COMM_WORLD_SIZE",),
    "PALS_RANKID": (),  # PALS_LOCAL_SIZE counts only this host's ranks.
    "FLUX_TASK_RANK": ("FLUX_JOB_SIZE",),
    "SLURM_PROCID": ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"),
}
_LAUNCHER_PREFIXES = tuple({variable.partition("_")[0].encode() for variable in _LAUNCHERS})
_SLURM_SPECIAL_STEPS = 0xFFFFFFF0
"""The ids from here up are not of srun's steps, but of such things as salloc's shell."""
_NUMBER = re.compile(r"[0-9]{1,18}")
_PARALLEL_SETTING = re.compile(r"(?:(?:OMP|GOMP|KMP)_\w+|\w+_NUM_THREADS)=")


class Rank(NamedTuple):
    """`size` is None where the launcher does not say. `variable` is the one that held the number."""

    number: int
    size: int | None
    variable: str


def find_rank(environment: Mapping[str, str] = os.environ) -> Rank | None:
    for variable, size_variables in _LAUNCHERS.items():
        number = _number(environment, variable)
        if number is None or (variable == "SLURM_PROCID" and not (number or _started_by_srun(environment))):
            continue
        sizes = (_number(environment, name) for name in size_variables)
        return Rank(number, next(filter(None, sizes), None), variable)
    return None


def rank_of_process(pid: int) -> int | None:
    """The rank that a launcher has given it. One that it only inherits from hwmon is the whole result's."""
    try:
        entries = procfs.environment(pid)
    except OSError:  # It has ended, or is not dumpable.
        return None
    settings = (
        os.fsdecode(entry).partition("=") for entry in entries if entry.startswith(_LAUNCHER_PREFIXES)
    )
    rank = find_rank({name: value for name, _, value in settings})
    return rank.number if rank and rank != find_rank() else None


def is_one_of_several_ranks() -> bool:
    """In doubt it is: to take a rank for a lone process can abort its job."""
    rank = find_rank()
    return rank is not None and (rank.number > 0 or rank.size != 1)


def _started_by_srun(environment: Mapping[str, str]) -> bool:
    """A batch script has SLURM_PROCID=0 too, but is in no step."""
    step = _number(environment, "SLURM_STEP_ID")
    return "SLURM_STEP_NUM_TASKS" in environment if step is None else step < _SLURM_SPECIAL_STEPS


def _number(environment: Mapping[str, str], variable: str) -> int | None:
    text = environment.get(variable, "")
    return int(text) if _NUMBER.fullmatch(text) else None


def mpi_rank() -> int | None:
    rank = find_rank()
    return rank.number if rank else None


def describe_machine() -> Machine:
    system = os.uname()
    return Machine(system.nodename, sysfs.cpu_name(), system.release, mpi_rank(), __version__)


def parallel_settings(environment: Iterable[bytes], cpus: Collection[int]) -> dict[str, str]:
    """What a result records of the settings that decide how parallel its target is."""
    entries = (entry.decode(errors="replace") for entry in environment)
    settings = dict(entry.split("=", 1) for entry in entries if _PARALLEL_SETTING.match(entry))
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    spans = (str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return dict(sorted(settings.items())) | {"affinity": ",".join(spans)}
