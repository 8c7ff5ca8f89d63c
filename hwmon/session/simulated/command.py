"""Refuse a command that Valgrind cannot run. Its own failure would come late, and without a next step."""

import contextlib
import errno
import os
import re
import stat

from hwmon.errors import CannotMeasureError
from hwmon.plan import Plan
from hwmon.session.launch import explain_exec_error, find_program
from hwmon.symbols.elf.reader import DAMAGE, ElfFile, FileContents

_INTERPRETER = re.compile(rb"#![ \t]*([^ \t\n\0]+)")


def check_runnable(plan: Plan) -> None:
    name = plan.command[0]
    path = find_program(name)
    if "/" not in path or not os.path.exists(path):
        raise explain_exec_error(name, errno.ENOENT)
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        raise explain_exec_error(name, errno.EACCES)
    if os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID) or not os.access(path, os.R_OK):
        raise CannotMeasureError(
            f"Valgrind cannot run {path}, which is setuid, setgid or unreadable. Simulate a plain copy of it."
        )
    with open(path, "rb") as file:
        script = _INTERPRETER.match(file.read(256))
    if script and not os.path.exists(script[1]):
        raise explain_exec_error(name, errno.ENOENT)
    if _is_go(path) and "asyncpreemptoff=1" not in (plan.environment or os.environ).get("GODEBUG", ""):
        raise CannotMeasureError(
            f"{name} is a Go program, and callgrind crashes on the signals that preempt goroutines. "
            "Run it with GODEBUG=asyncpreemptoff=1."
        )


def _is_go(path: str) -> bool:
    with contextlib.suppress(*DAMAGE):
        return ".go.buildinfo" in ElfFile(FileContents(path)).sections
    return False
