"""Probes in library functions, which hwmon needs for itself.

They are where a call is left without returning, where the program may come into conflict with the jumps,
where OpenMP runtimes hand out work, and where they and MPI libraries make a thread wait.
"""

from collections.abc import Iterable

from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import library_functions
from hwmon.triggers.library_functions import Functions
from hwmon.triggers.patch.runtime.tables import Probe

_LEAVING_CALLS = {
    library_functions.LONGJMP: Probe(C.PROBE_LONGJMP),
    library_functions.THREAD_END: Probe(C.PROBE_THREAD_END),
    library_functions.STACK_SWITCH: Probe(C.PROBE_STACK_SWITCH),
}
_SYSTEM_CALLS = {
    Functions(("syscall",)): C.ANY_SYSTEM_CALL,
    Functions(("mprotect",)): arch.SYS_mprotect,
    Functions(("pkey_mprotect",)): arch.SYS_pkey_mprotect,
    Functions(("setrlimit", "setrlimit64")): arch.SYS_setrlimit,
    Functions(("prlimit", "prlimit64")): arch.SYS_prlimit64,
    Functions(("mlockall",)): arch.SYS_mlockall,
}
if arch.CLOCK_CAN_BE_FORBIDDEN:
    _SYSTEM_CALLS[Functions(("prctl",))] = arch.SYS_prctl
    _SYSTEM_CALLS[Functions(("arch_prctl",))] = arch.SYS_arch_prctl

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
_PARALLEL = {
    # Fortran's bindings and other tools' wrappers all end in the PMPI functions.
    **dict.fromkeys((*_BARRIERS, *(f"PMPI_{name}" for name in _BLOCKING_MPI)), Probe(C.PROBE_WAIT)),
    **dict.fromkeys(_GNU_TEAMS, Probe(C.PROBE_TEAM, body_argument=0, key_argument=1)),
    **dict.fromkeys(_LLVM_TEAMS, Probe(C.PROBE_TEAM, body_argument=2, key_argument=3)),
    **dict.fromkeys(_GNU_TASKS, Probe(C.PROBE_TASK, body_argument=0)),
    **dict.fromkeys(_LLVM_TASKS, Probe(C.PROBE_TASK, C.BODY_IS_IN_A_TASK, body_argument=2)),
}


def parallel_probes(image: ProcessImage) -> dict[int, Probe]:
    """Each lasts until its function returns."""
    found = image.addresses_of(_PARALLEL) if library_functions.is_parallel(image) else {}
    return {address: _PARALLEL[name] for address, name in found.items()}


def waiting_at(addresses: Iterable[int]) -> dict[int, Probe]:
    return {address: Probe(C.PROBE_HOOK, function=address) for address in addresses}


def probes(image: ProcessImage, resolvers: Iterable[int], has_regions: bool) -> dict[int, Probe]:
    """A jump is safe whatever becomes of hwmon, so there is no need to be sparing."""
    found = waiting_at((*image.addresses_of([library_functions.LOADER]), *resolvers))
    for functions, number in _SYSTEM_CALLS.items():
        found |= dict.fromkeys(functions.where_used(image), Probe(C.PROBE_SYSTEM_CALL, system_call=number))
    if not has_regions:
        return found
    for functions, probe in _LEAVING_CALLS.items():
        found |= dict.fromkeys(functions.where_used(image), probe)
    frame_getters = {image.holder(address): address for address in image.addresses_of(["_Unwind_GetCFA"])}
    for address in library_functions.LANDING.where_used(image):
        if getter := frame_getters.get(image.holder(address)):
            found[address] = Probe(C.PROBE_LANDING, function=getter)
    return found | parallel_probes(image)
