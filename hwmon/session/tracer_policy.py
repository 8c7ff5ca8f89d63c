"""Whether a run needs a tracer, and the programs that one would harm."""

import os
import re
import stat

from hwmon.counting.run_context import RunContext
from hwmon.errors import CannotMeasureError
from hwmon.kernel import procfs
from hwmon.plan import FOLLOW_ALL, FOLLOW_NONE
from hwmon.session.launch import find_program
from hwmon.symbols.elf.traits import program_traits


def needs_tracer(run: RunContext) -> bool:
    """Use none where none is needed."""
    plan = run.plan
    if plan.events.cpus is not None and not plan.triggers.regions:
        return False
    program = find_program(plan.command[0]) if plan.command else ""
    if gains_privilege(program, os.getpid()):
        if os.geteuid() != 0:
            raise CannotMeasureError(privilege_conflict(program))
        return True  # Its counters must be opened again after the exec.
    if plan.triggers.regions or plan.split_exec or plan.is_forecast:
        return True
    if plan.follow != FOLLOW_ALL:  # Inherited counters follow everything, and any counter outlasts an exec.
        return not (plan.pids and plan.follow == FOLLOW_NONE)
    if plan.aggregate:
        return False
    if plan.pids:  # Without a tracer a thread holds its own counters and its family's.
        return not run.counters.fits_twice() and (os.geteuid() == 0 or procfs.yama_scope() == 0)
    if program_traits(program).uses_ptrace or checks_for_leaks(program, os.getpid()):
        run.log.note("target-uses-ptrace", f"{program} uses ptrace itself, so hwmon ran no tracer.")
        return False
    return True


def gains_privilege(path: str, pid: int) -> bool:
    """The kernel takes counters from such a program, and takes its privilege if it is traced.

    `pid` is the process that runs it, or is about to.
    """
    try:
        file = os.stat(path)
        other_user = file.st_mode & stat.S_ISUID and {os.geteuid(), *procfs.ids(pid, "Uid")} != {file.st_uid}
        other_group = file.st_mode & stat.S_ISGID and {os.getegid(), *procfs.ids(pid, "Gid")} != {file.st_gid}
        capable = os.geteuid() != 0 and "security.capability" in os.listxattr(path)
        marked = stat.S_ISREG(file.st_mode) and (other_user or other_group or capable)
        return bool(marked) and not os.statvfs(path).f_flag & os.ST_NOSUID
    except OSError:
        return False


def has_gained_privilege(pid: int) -> bool:
    """An ordinary user cannot see such a process's program, but can see its ids."""
    if os.geteuid() == 0:
        return gains_privilege(f"/proc/{pid}/exe", pid)
    return bool(procfs.ids(pid, "Uid") - {os.geteuid()} or procfs.ids(pid, "Gid") - {os.getegid()})


def privilege_conflict(program: str) -> str:
    return (
        f"{program} is setuid, setgid, unreadable or has capabilities, and the kernel lets only root count "
        "such a program. Run hwmon with sudo."
    )


def checks_for_leaks(path: str, pid: int) -> bool:
    """LeakSanitizer attaches to its own threads at exit, and fails the program if they have a tracer."""
    if not program_traits(path).leak_sanitizer:
        return False
    switched_off = re.compile(rb"[AL]SAN_OPTIONS=.*detect_leaks=(0|false|no)\b")
    return not any(map(switched_off.match, procfs.environment(pid)))


def refuse_leak_checker(tid: int) -> None:
    if checks_for_leaks(f"/proc/{tid}/exe", tid):
        raise CannotMeasureError(leak_conflict(procfs.executable(tid)))


def leak_conflict(program: str) -> str:
    return (
        f"{program} is built with LeakSanitizer, which fails under a tracer. "
        "Set ASAN_OPTIONS=detect_leaks=0, or use --aggregate-results without a trigger."
    )
