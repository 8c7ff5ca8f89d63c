"""Where OpenMP runtimes hand out work, and where they and MPI libraries make a thread wait."""

from hwmon.kernel.runtime.layout import C
from hwmon.kernel.runtime.tables import Probe
from hwmon.symbols.process.image import ProcessImage

_GNU_SCHEDULES = (
    *("static", "dynamic", "guided", "runtime"),
    *("nonmonotonic_dynamic", "nonmonotonic_guided", "nonmonotonic_runtime", "maybe_nonmonotonic_runtime"),
)
_GNU_TEAMS = (
    *("GOMP_parallel", "GOMP_parallel_sections", "GOMP_parallel_reductions"),
    *(f"GOMP_parallel_loop_{schedule}" for schedule in _GNU_SCHEDULES),
)
_LLVM_TEAMS = ("__kmpc_fork_call", "__kmpc_fork_call_if")
_GNU_TASKS = ("GOMP_task", "GOMP_taskloop", "GOMP_taskloop_ull")
_LLVM_TASKS = ("__kmpc_omp_task", "__kmpc_omp_task_with_deps", "__kmpc_taskloop", "__kmpc_taskloop_5")
_BARRIERS = (
    *("GOMP_barrier", "GOMP_barrier_cancel", "GOMP_loop_end", "GOMP_loop_end_cancel", "GOMP_sections_end"),
    *("GOMP_sections_end_cancel", "GOMP_single_copy_start", "GOMP_single_copy_end", "GOMP_taskwait"),
    *("GOMP_taskgroup_end", "__kmpc_barrier", "__kmpc_cancel_barrier", "__kmpc_copyprivate", "__kmpc_reduce"),
    *("__kmpc_reduce_nowait", "__kmpc_end_reduce", "__kmpc_omp_taskwait", "__kmpc_end_taskgroup"),
)
_BLOCKING_MPI = (
    *("Send", "Ssend", "Rsend", "Recv", "Mrecv", "Sendrecv", "Sendrecv_replace", "Probe", "Mprobe"),
    *("Wait", "Waitall", "Waitany", "Waitsome", "Barrier", "Bcast", "Reduce", "Allreduce", "Scan", "Exscan"),
    *("Gather", "Gatherv", "Allgather", "Allgatherv", "Scatter", "Scatterv", "Reduce_scatter"),
    *("Reduce_scatter_block", "Alltoall", "Alltoallv", "Alltoallw", "Neighbor_allgather"),
    *("Neighbor_allgatherv", "Neighbor_alltoall", "Neighbor_alltoallv", "Neighbor_alltoallw"),
    *("Win_fence", "Win_wait", "Win_complete", "Win_flush", "Win_flush_all"),
)
_PROBES = {
    # Fortran's bindings and other tools' wrappers all end in the PMPI functions.
    **dict.fromkeys((*_BARRIERS, *(f"PMPI_{name}" for name in _BLOCKING_MPI)), Probe(C.PROBE_WAIT)),
    **dict.fromkeys(_GNU_TEAMS, Probe(C.PROBE_TEAM, low=0, high=1)),
    **dict.fromkeys(_LLVM_TEAMS, Probe(C.PROBE_TEAM, low=2, high=3)),
    **dict.fromkeys(_GNU_TASKS, Probe(C.PROBE_TASK, low=0)),
    **dict.fromkeys(_LLVM_TASKS, Probe(C.PROBE_TASK, C.BODY_IS_IN_A_TASK, low=2)),
}
_OPENMP_SIGNS = ("GOMP_parallel", "__kmpc_fork_call")


def has_openmp(image: ProcessImage) -> bool:
    return bool(image.addresses_of(_OPENMP_SIGNS))


def is_parallel(image: ProcessImage) -> bool:
    """Whether the process has loaded an OpenMP runtime or an MPI library."""
    return bool(image.addresses_of((*_OPENMP_SIGNS, "PMPI_Barrier")))


def probes(image: ProcessImage) -> dict[int, Probe]:
    """Each lasts until its function returns."""
    found = image.addresses_of(_PROBES) if is_parallel(image) else {}
    return {address: _PROBES[name] for address, name in found.items()}
