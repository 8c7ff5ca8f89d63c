"""Probes in library functions, which hwmon needs for itself.

They are where a call is left without returning, where the program may come into conflict with the jumps,
where OpenMP runtimes hand out work, and where they and MPI libraries make a thread wait.
"""

from collections.abc import Collection, Iterable, Mapping

from hwmon.kernel.arch import arch
from hwmon.kernel.built.runtime_types import C
from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers import library_functions
from hwmon.triggers.library_functions import Functions
from hwmon.triggers.parallel import locks
from hwmon.triggers.parallel.exports import Export, Exports
from hwmon.triggers.parallel.roles import Role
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
    Functions(("prctl",)): arch.SYS_prctl,
}
if arch.CLOCK_CAN_BE_FORBIDDEN:
    _SYSTEM_CALLS[Functions(("arch_prctl",))] = arch.SYS_arch_prctl

_BY_ROLE = {
    Role.WAIT: Probe(C.PROBE_WAIT),
    Role.LOCK: Probe(C.PROBE_WAIT, C.TAKES_A_LOCK),
    Role.POLL: Probe(C.PROBE_WAIT, C.POLLS),
    Role.TRY_LOCK: Probe(C.PROBE_WAIT, C.POLLS | C.TRIES_A_LOCK | C.TAKES_A_LOCK),
    Role.UNLOCK: Probe(C.PROBE_UNLOCK),
    Role.GNU_TEAM: Probe(C.PROBE_TEAM, body_argument=0, key_argument=1),
    Role.GNU_TEAM_START: Probe(C.PROBE_TEAM, C.OPENS_TEAM, body_argument=0, key_argument=1),
    Role.GNU_TEAM_END: Probe(C.PROBE_WAIT, C.CLOSES_TEAM),
    Role.GNU_TASK: Probe(C.PROBE_WAIT, C.HANDS_OUT_WORK | C.WAITS_IF_IT_DEPENDS, body_argument=0),
    Role.GNU_TASK_LOOP: Probe(C.PROBE_WAIT, C.HANDS_OUT_WORK, body_argument=0),
    Role.GNU_TARGET: Probe(C.PROBE_WAIT, C.HANDS_OUT_WORK, body_argument=1),
    Role.LLVM_TEAM: Probe(C.PROBE_TEAM, body_argument=2, key_argument=3),
    Role.LLVM_TASK: Probe(C.PROBE_TASK, C.BODY_IS_IN_A_TASK, body_argument=2),
}


def parallel_functions(exports: Exports, environment: Collection[bytes] = ()) -> dict[int, Export]:
    """The functions of OpenMP and MPI that need a probe, by the address at which it stands."""
    in_use = exports.in_use()
    roles = {export.role for export in in_use}
    has_default_locks = not locks.may_choose_locks(exports.openmp_imports, environment)
    found: dict[int, Export] = {}
    for export in sorted(in_use, key=lambda export: export.is_imported):  # Of two aliases, the last stays.
        places = [export.address]
        if export.role is Role.LOCK:
            places = locks.waiting_parts(export.loaded.binary, export.address, has_default_locks)
        if export.role is not Role.UNLOCK or Role.TRY_LOCK in roles:
            found |= dict.fromkeys(map(export.loaded.in_process, places), export)
    return found


def unfollowed(address: int, export: Export) -> Probe:
    """It marks the regions that the function is called in, and needs a jump at the entry alone."""
    return Probe(C.PROBE_UNFOLLOWED, C.HANDS_OUT_WORK if export.may_hand_out_work else 0, function=address)


def waiting_at(addresses: Iterable[int]) -> dict[int, Probe]:
    return {address: Probe(C.PROBE_HOOK, function=address) for address in addresses}


def probes(
    image: ProcessImage,
    resolvers: Iterable[int],
    has_regions: bool,
    parallel: Mapping[int, Export] | None = None,
) -> dict[int, Probe]:
    """A jump is safe whatever becomes of hwmon. `parallel` is from `parallel_functions`."""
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
    for address, export in (parallel_functions(Exports.of(image)) if parallel is None else parallel).items():
        found[address] = _BY_ROLE.get(export.role) or unfollowed(address, export)
    return found
