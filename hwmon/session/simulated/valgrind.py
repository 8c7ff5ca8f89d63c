"""Valgrind's command line, and the directory that it writes to."""

import os
import re
import resource
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from hwmon.errors import CannotMeasureError
from hwmon.result import Cache
from hwmon.session.simulated.log import ValgrindLog

# callgrind writes a thread's counts out, and starts again from 0, when the thread enters one of these.
FORKS = ("fork", "_Fork", "vfork", "clone")
"""A child starts with a copy of the counts that are not written yet."""
EXECS = ("execve", "execveat", "fexecve")
"""An exec discards those counts."""
THREAD_START = "__ctype_init"
"""A new thread takes over the counts of one that has ended. glibc calls this first in each."""

# callgrind keeps the calls of these apart, by the functions on the stack.
OPENMP_STARTS = (
    *("*GOMP_parallel*", "*GOMP_task*", "*GOMP_teams_reg*", "*GOMP_target*"),
    *("__kmpc_fork_*", "__kmpc_omp_task_alloc*", "__kmpc_omp_target_task_alloc*"),
)
"""Each is given the address of a body. The patterns allow for the prefixes and versions of libomp's names."""
LLVM_BODY_CALLER = "__kmp_invoke_microtask"
_OPENMP_BODIES = ("*._omp_fn.*", "*.omp_*")
CALLERS_KEPT = 16
"""Recursive tasks have a number of stacks that grows exponentially with this."""

_CACHE_OPTIONS = {"l1i": "--I1", "l1d": "--D1", "ll": "--LL"}
_USUAL_STACK = 16 << 20
_LARGEST_STACK = 1 << 30
_DUMP_NAME = re.compile(r"(\d+)(?:\.(\d+))?-(\d+)")


def find_valgrind() -> str:
    path = shutil.which("valgrind")
    if not path:
        raise CannotMeasureError(
            "--simulate needs Valgrind, which is not on the PATH. Install it with `sudo apt-get install "
            "valgrind`, `sudo dnf install valgrind` or `conda install -c conda-forge valgrind`."
        )
    # Debian's is a script that changes the library path, and how libstdc++ allocates.
    return shutil.which(os.path.realpath(path) + ".bin") or path


def uses_caches(parts: Collection[str]) -> bool:
    """Whether any of these events of callgrind needs its model of the caches."""
    return any(part.startswith(("D", "I1", "IL")) for part in parts)


def options(directory: Path, caches: Mapping[str, Cache], parts: Collection[str], calls: bool) -> list[str]:
    """`parts` are callgrind's events that are needed. With `calls`, the dumps have each address and call."""
    place = str(directory).replace("%", "%%")
    words = [
        "--tool=callgrind",
        "--command-line-only=yes",
        "--verbose",
        "--verbose",  # Twice, for the log to have the program's requests.
        "--sigill-diagnostics=yes",
        "--vgdb=no",
        "--trace-children=yes",
        "--max-threads=2000",
        f"--log-file={place}/log",
        f"--callgrind-out-file={place}/%p",
        "--separate-threads=yes",
        "--compress-strings=no",
        "--compress-pos=no",
        "--demangle=no",
        "--skip-plt=no",
        *(f"--dump-before={function}" for function in (*FORKS, *EXECS, THREAD_START)),
    ]
    if uses_caches(parts):
        words.append("--cache-sim=yes")
        words += [f"{_CACHE_OPTIONS[name]}={c.size},{c.ways},{c.line}" for name, c in caches.items()]
    if any(part.startswith("B") for part in parts):
        words.append("--branch-sim=yes")
    if calls:
        words += ["--dump-instr=yes", "--dump-line=no"]
        # The runtime calls every body from one place, so only its callers show whose call it is part of.
        words += [
            f"--separate-callers{CALLERS_KEPT}={pattern}"
            for pattern in (*OPENMP_STARTS, f"{LLVM_BODY_CALLER}*", *_OPENMP_BODIES)
        ]
    stack = resource.getrlimit(resource.RLIMIT_STACK)[0]
    if not 0 <= stack <= _USUAL_STACK:  # Valgrind would give the program less than its limit.
        words.append(f"--main-stacksize={stack if 0 < stack < _LARGEST_STACK else _LARGEST_STACK}")
    return words


class OutputDirectory:
    """It must outlast every process under Valgrind, which ends one that cannot write there."""

    def __init__(self) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix="hwmon-")).absolute()
        except OSError as error:
            raise CannotMeasureError(
                f"--simulate cannot make a temporary directory: {error.strerror}. Set TMPDIR."
            ) from None
        if os.geteuid() == 0:  # A server's workers may become another user.
            self.path.chmod(0o1733)
        self._logs: list[ValgrindLog] = []

    def new_log(self) -> None:
        """Each program empties the log when it starts. One for each PID would leak a descriptor at a fork."""
        descriptor, name = tempfile.mkstemp(prefix="log", dir=self.path)
        os.fchmod(descriptor, 0o622)
        os.close(descriptor)
        self._logs.append(ValgrindLog(Path(name)))
        os.link(name, f"{name}.next")
        os.rename(f"{name}.next", self.path / "log")

    def read_logs(self) -> list[ValgrindLog]:
        """What Valgrind has said so far in each program, the first first."""
        for log in self._logs:
            log.read_on()
        return self._logs

    def dumps(self, pid: int) -> dict[int, list[Path]]:
        """A process's files in the order written, under Valgrind's number for each thread."""
        matches = (_DUMP_NAME.fullmatch(name) for name in self._names())
        found: dict[int, list[Path]] = {}
        own = [match for match in matches if match and int(match[1]) == pid]
        for match in sorted(own, key=lambda match: float(match[2] or "inf")):
            found.setdefault(int(match[3]), []).append(self.path / match[0])
        return found

    def forget(self, pid: int) -> None:
        """The next program with this PID uses the same names."""
        for path in (self.path / str(pid), *(path for paths in self.dumps(pid).values() for path in paths)):
            path.unlink(missing_ok=True)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _names(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except FileNotFoundError:  # The command may well clean out the temporary directory.
            return []
