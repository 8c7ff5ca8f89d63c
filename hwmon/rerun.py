"""Why --repeat and --exact cannot run an MPI program again from inside its rank, and what to do instead."""

from hwmon.errors import UsageError
from hwmon.kernel.mpi import find_rank
from hwmon.plan import Plan
from hwmon.result import Note
from hwmon.session.launch import find_program


def refuse_mpi_program(plan: Plan) -> None:
    """Before the first of several runs. A serial program may be repeated under any launcher."""
    rank = find_rank()
    # With no more than Slurm's own variable, the program may well start MPI all by itself.
    if rank and rank.variable != "SLURM_PROCID" and _calls_mpi_init(find_program(plan.command[0])):
        raise UsageError(f"{plan.command[0]} is an MPI program. {_advice(plan)}")


def explain_failed_rerun(plan: Plan) -> list[Note]:
    """For a script or wrapper, which could not be known for an MPI program beforehand."""
    if not find_rank():
        return []
    return [Note("rerun-in-rank", f"If the command uses MPI, that is why it failed. {_advice(plan)}")]


def _advice(plan: Plan) -> str:
    why = "A launcher lets each rank call MPI_Init once, so a second run inside the rank dies there."
    if plan.repeat == 1:
        return f"{why} Leave out --exact, or launch the job once for each group of events that fit together."
    return (
        f"{why} Leave out -r and repeat the whole job: run `mpirun hwmon --append -o job.json ...` "
        f"{plan.repeat} times, then `hwmon --report job.json`."
    )


def _calls_mpi_init(path: str) -> bool:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with open(path, "rb") as file:
            names = b"".join(table.data() for table in ELFFile(file).iter_sections("SHT_STRTAB"))
    except (OSError, ELFError):  # A script, or a command that the launch will explain.
        return False
    return b"\0MPI_Init" in names or b"\0mpi_init_" in names
