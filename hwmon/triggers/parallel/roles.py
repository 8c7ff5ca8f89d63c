"""What each function of an OpenMP runtime or an MPI library does, by rules on its name.

No rule is a catch-all, so that a function of a later release is UNKNOWN, and is not taken for harmless.
"""

import re
from enum import Enum, auto
from functools import cache


class Role(Enum):
    NONE = auto()
    """It neither waits for another thread or rank, nor gives one work."""
    WAIT = auto()
    POLL = auto()
    """It returns at once, and a program waits by calling it in a loop."""
    LOCK = auto()
    """It waits only if the lock is taken, and is otherwise too brief to time."""
    TRY_LOCK = auto()
    UNLOCK = auto()
    GNU_TEAM = auto()
    GNU_TEAM_START = auto()
    """Before gcc 4.9, a program started a team, called the body itself, and then ended the team."""
    GNU_TEAM_END = auto()
    GNU_TASK = auto()
    GNU_TASK_LOOP = auto()
    GNU_TARGET = auto()
    LLVM_TEAM = auto()
    LLVM_TASK = auto()
    UNKNOWN = auto()

    @property
    def hands_out_work(self) -> bool:
        return self in _HANDING_OUT_WORK


_HANDING_OUT_WORK = {
    Role.GNU_TEAM,
    Role.GNU_TEAM_START,
    Role.GNU_TASK,
    Role.GNU_TASK_LOOP,
    Role.GNU_TARGET,
    Role.LLVM_TEAM,
    Role.LLVM_TASK,
}


Rules = dict[Role, str]
"""Regular expressions, with spaces between them. The first that matches a whole name decides."""

_SCHEDULE = "(static|(nonmonotonic_)?(dynamic|guided)|((maybe_)?nonmonotonic_)?runtime)"
_GNU: Rules = {
    Role.GNU_TEAM: f"parallel(_sections|_reductions|_loop_{_SCHEDULE})? teams_reg",
    Role.GNU_TEAM_START: f"parallel(_sections|_loop_{_SCHEDULE})?_start",
    Role.GNU_TEAM_END: "parallel_end",
    Role.GNU_TASK: "task",
    Role.GNU_TASK_LOOP: "taskloop(_ull)?",
    Role.GNU_TARGET: "target(_ext)?",
    # In an ordered loop, a thread gets its next chunk only once it has had its turn.
    Role.WAIT: f"""
        (barrier|loop_end|sections_end)(_cancel)? single_copy_(start|end) workshare_task_reduction_unregister
        taskwait(_depend)? taskgroup_end ordered_start loop(_ull)?_ordered_{_SCHEDULE}_next
        doacross(_ull)?_wait target_(data|update)(_ext)? target_(end|enter_exit)_data
        """,
    Role.POLL: "taskyield",
    Role.LOCK: "(atomic|critical|critical_name)_start",
    Role.NONE: f"""
        loop(_ull)?(_ordered|_doacross)?(_{_SCHEDULE})?_start loop(_ull)?_{_SCHEDULE}_next
        (loop|sections)_end_nowait sections2?_start sections_next (single|scope|taskgroup)_start
        (atomic|critical|critical_name|ordered)_end doacross(_ull)?_post taskwait_depend_nowait
        task_reduction_remap taskgroup_reduction_(un)?register cancel cancellation_point teams4?
        alloc free error warning offload_(un)?register(_ver)? PLUGIN_.*
        """,
}
_LLVM: Rules = {
    Role.LLVM_TEAM: "fork_(call|call_if|teams)",
    Role.LLVM_TASK: "omp_task(_with_deps|_parts)? taskloop(_5)?",
    # A loop's dispatch waits for the threads that are several loops behind, and in an ordered one for a turn.
    Role.WAIT: """
        (cancel_)?barrier barrier_master(_nowait)? copyprivate(_light)? reduce(_nowait)? end_reduce
        omp_taskwait(_deps_51)? omp_wait_deps end_taskgroup end_serialized_parallel
        (task_reduction|taskred)_modifier_(init|fini) ordered doacross_(init|wait)
        (dist_)?dispatch_(init|fini)_[48]u? pause_resource
        """,
    Role.POLL: "omp_taskyield",
    Role.LOCK: "critical(_with_hint)? set(_nest)?_lock atomic_start",
    Role.TRY_LOCK: "test(_nest)?_lock",
    Role.UNLOCK: "unset(_nest)?_lock",
    Role.NONE: r"""
        atomic_(end|\d+|(fixed|float|cmplx|bool_|val_)\d.*) (dist_for|for|team)_static_init_[48]u?
        for_static_fini dispatch_(next_[48]u?|deinit) doacross_(post|fini) (next_|end_)?sections?(_init)?
        (end_)?(masked|master|single|scope) end_(barrier_master|critical|ordered|reduce_nowait)
        begin end serialized_parallel taskgroup cancel cancellationpoint flush error ok_to_fork in_parallel
        omp_(target_)?task_alloc omp_task_(begin|complete)_if0 omp_reg_task_with_affinity
        proxy_task_completed(_ooo)? task_allow_completion_event (task_reduction|taskred)_init
        task_reduction_get_th_data omp_(get_target_async_handle_ptr|has_task_team) invoke_task_func
        (init|destroy)_(allocator|(nest_)?lock(_with_hint)?) (aligned_|c|re)?alloc free threadprivate.*
        (get|push|pop|bound|global)_.* set_(default_allocator|thread_limit)
        """,
}
_OPENMP_API: Rules = {
    Role.WAIT: "pause_resource(_all)?",
    Role.LOCK: "set(_nest)?_lock",
    Role.TRY_LOCK: "test(_nest)?_lock",
    Role.UNLOCK: "unset(_nest)?_lock",
    Role.NONE: """
        (get|set|in|is|init|destroy|display)_.* capture_affinity control_tool fulfill_event
        (aligned_)?(c|re)?alloc free target_(alloc|free|is_.*|memcpy.*|memset.*|(dis)?associate_ptr)
        """,
}
# On the host, libgomp runs OpenACC code in the calling thread.
_OPENACC: Rules = {
    Role.GNU_TARGET: "parallel(_keyed)?",
    Role.WAIT: "(async_)?wait(_all)?",
    Role.POLL: "async_test(_all)?",
    Role.NONE: """
        wait(_all)?_async data_(start|end) (enter|exit|enter_exit|map|unmap)_data declare init shutdown
        (p|present_or_)?(copyin|create)(_async)? (copyout|delete|attach|detach)(_finalize)?(_async)?
        (update|memcpy|get|set|is|on|prof|register)(_.*)? malloc free (device|host)ptr
        """,
}

_COLLECTIVE = """(barrier|bcast|(all)?reduce|reduce_scatter(_block)?|(ex)?scan|(all)?gatherv?|scatterv?\
|alltoall[vw]?|neighbor_(allgatherv?|alltoall[vw]?))"""
_OBJECT = "(comm|win|file|type|session)"
_MPI: Rules = {
    # What the standard calls nonlocal or collective, and all blocking access to files.
    Role.WAIT: f"""
        [sr]?send m?recv sendrecv(_replace)? m?probe wait(all|any|some)? {_COLLECTIVE}(_init)?
        init(_thread)? finalize session_(init|finalize) buffer_(detach|flush)
        (comm|session)_(detach|flush)_buffer (open|close)_port (lookup|publish|unpublish)_name
        comm_(create(_group|_from_group)?|dup(_with_info)?|split(_type)?|free|set_info|agree|shrink)
        comm_(accept|connect|disconnect|join|spawn(_multiple)?) intercomm_(create(_from_groups)?|merge)
        cart_(create|sub) (dist_)?graph_create(_adjacent)?
        win_(create(_dynamic)?|allocate(_shared)?|free|set_info|fence|start|complete|wait)
        win_(lock|unlock|flush|flush_local)(_all)?
        file_(open|close|delete|sync|preallocate|set_(size|view|info|atomicity))
        file_(seek|get_position)_shared file_get_size
        file_(read|write)(_at)?(_all|_ordered|_shared)?(_begin|_end)?
        """,
    Role.POLL: "test(all|any|some)? im?probe request_get_status(_all|_any|_some)? win_test parrived",
    Role.NONE: f"""
        i{_COLLECTIVE} i[bsr]?send im?recv isendrecv(_replace)? bsend [bsrp]?send_init p?recv_init
        start(all)? pready(_list|_range)? cancel test_cancelled request_free grequest_.*
        r?(put|get|accumulate) rget_accumulate fetch_and_op compare_and_swap reduce_local
        buffer_(attach|iflush) (comm|session)_(attach|iflush)_buffer file_i(read|write).* file_seek
        win_(post|sync|attach|detach|shared_query) topo_test dims_create
        comm_(rank|size|group|compare|remote_(group|size)|test_inter|idup(_with_info)?|iagree|ishrink)
        comm_(revoke|is_revoked|failure_.*|ack_failed) cart_(coords|get|map|rank|shift) (cart|graph)dims?_get
        graph_(get|map) (dist_)?graph_neighbors(_count)? {_OBJECT}_get_.* {_OBJECT}_(set|delete)_(attr|name)
        {_OBJECT}_(call|create|set)_errhandler {_OBJECT}_(create|free)_keyval
        (type|group|info|op|status|errhandler|error|attr|keyval|aint|get|query|t)_.* .*_(c2f|f2c|fn|fn_null)
        (add|delete|remove)_error_.* (un)?pack(_external)?(_size)? (alloc|free)_mem address register_datarep
        initialized finalized is_thread_main abort pcontrol wti(me|ck)(_f90)? gpu_query_support
        """,
}

_BY_PREFIX = {"GOMP": _GNU, "__kmpc": _LLVM, "omp": _OPENMP_API, "GOACC": _OPENACC, "acc": _OPENACC}
OPENMP_PREFIXES = tuple(f"{prefix}_" for prefix in _BY_PREFIX)
_OPENMP_NAME = re.compile(rf"({'|'.join(_BY_PREFIX)})_(\w+?)(_8|_(32|64|array))?(_h)?_*")
_MPI_NAME = re.compile(r"p?mpix?_(\w+?)(_c|(_f08|_f08ts|_f)?(_large|_cptr)?_*)")


def _apply(rules: Rules, name: str) -> Role:
    matching = (role for role, patterns in rules.items() if re.fullmatch("|".join(patterns.split()), name))
    return next(matching, Role.UNKNOWN)


def openmp_role(symbol: str) -> Role:
    """Fortran's names for the API are in either case, and have suffixes for the kinds of their arguments."""
    for prefix in ("GOMP", "__kmpc"):
        if symbol.startswith(f"{prefix}_"):
            return _apply(_BY_PREFIX[prefix], symbol.removeprefix(f"{prefix}_"))
    found = _OPENMP_NAME.fullmatch(symbol.lower() if symbol.isupper() else symbol)
    return _apply(_BY_PREFIX[found[1]], found[2]) if found else Role.UNKNOWN


def mpi_operation(symbol: str) -> str:
    """It is "allreduce" for MPI_Allreduce, PMPI_Allreduce_c and mpi_allreduce_f08ts_ alike."""
    found = _MPI_NAME.fullmatch(symbol.lower())
    return found[1] if found else ""


@cache
def mpi_role(symbol: str) -> Role:
    return _apply(_MPI, mpi_operation(symbol))
