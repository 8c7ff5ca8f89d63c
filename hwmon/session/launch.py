"""Start the command with what it would have had without hwmon."""

import contextlib
import errno
import itertools
import os
import resource
import signal
from collections.abc import Collection, Iterator
from typing import NoReturn

from hwmon.errors import CommandNotFoundError, CommandNotRunnableError, HwmonError, UsageError
from hwmon.kernel import process, procfs
from hwmon.kernel.libc import retry
from hwmon.plan import Plan

ENDING_SIGNALS = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_RAISED_LIMITS = (resource.RLIMIT_NOFILE, resource.RLIMIT_MEMLOCK)


@contextlib.contextmanager
def all_signals_blocked() -> Iterator[Collection[int]]:
    """Gives those that were blocked before. A child that starts in here cannot run a handler of ours."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # It may run a handler that raises.
        yield blocked
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class Inheritance:
    """The settings that the guardian changes for itself, as they were before."""

    def __init__(self, blocked_signals: Collection[int]) -> None:
        self._blocked = blocked_signals
        self._on_child = signal.getsignal(signal.SIGCHLD)
        self._limits = {limit: resource.getrlimit(limit) for limit in _RAISED_LIMITS}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for limit, (_, hard) in self._limits.items():  # Each thread needs descriptors and locked memory.
            resource.setrlimit(limit, (hard, hard))

    def restore(self) -> None:
        for limit, values in self._limits.items():
            resource.setrlimit(limit, values)
        signal.signal(signal.SIGCHLD, self._on_child)
        handled = [number for number in range(1, signal.SIGRTMIN - 2) if callable(signal.getsignal(number))]
        for number in (*handled, *ignored_only_by_python()):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._blocked)


def find_program(name: str) -> str:
    """The file that execvp will pick, or the name if there is none."""
    paths = [] if "/" in name else [os.path.join(directory, name) for directory in os.get_exec_path()]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), name)


def explain_exec_error(name: str, number: int) -> HwmonError:
    path = find_program(name)
    if number == errno.ENOENT and "/" in path and os.path.exists(path):
        return CommandNotFoundError(f"{name}: its interpreter was not found. Check its #! line or loader.")
    if number in (errno.ENOENT, errno.ENOTDIR):
        advice = (
            f"For the file in this directory, write ./{name}." if os.path.isfile(name) else "Check the name."
        )
        return CommandNotFoundError(f"{name}: command not found. {advice}")
    if os.path.isdir(path):
        return CommandNotRunnableError(f"{name} is a directory. Name a program.")
    advice = " Make it executable with chmod +x." if number == errno.EACCES else ""
    return CommandNotRunnableError(f"{name} cannot be run: {os.strerror(number)}.{advice}")


class Child:
    """A forked process that waits to run the command until it has been set up for counting.

    Make it with all signals blocked. It gets the ending signals that are pending here, such as a Ctrl-C that
    came before there was a command to take it. They act just before the exec.
    """

    def __init__(self, plan: Plan, inheritance: Inheritance) -> None:
        self._plan = plan
        self.has_started = False
        self._environment = command_environment(plan)
        if unusable := set(plan.pin) - _usable_cpus(plan.pin):
            raise UsageError(
                f"--pin-command cannot use CPU {min(unusable)}: it is offline or not allowed here."
            )
        waiting, self._go = os.pipe()
        self._failure, failing = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._go)
            self._become_command(inheritance, waiting, failing)
        os.close(waiting)
        os.close(failing)
        # One that came after the fork is pending there already, and a second merges with it.
        for number in signal.sigpending().intersection(ENDING_SIGNALS):
            os.kill(self.pid, number)

    def release(self) -> None:
        os.write(self._go, b"!")
        self.has_started = True
        os.close(self._go)

    def check_exec(self) -> None:
        """Wait for the exec, and raise if it failed."""
        failure = os.read(self._failure, 16)
        os.close(self._failure)
        if failure:
            with contextlib.suppress(ChildProcessError):  # A tracer has reaped it already.
                os.waitpid(self.pid, 0)
            self.has_started = False
            raise explain_exec_error(self._plan.command[0], int(failure))

    def kill(self) -> None:
        """For a refusal that comes before the command's own code has run."""
        self.has_started = False
        with contextlib.suppress(ProcessLookupError):
            retry(os.kill, self.pid, signal.SIGKILL)

    def _become_command(self, inheritance: Inheritance, waiting: int, failing: int) -> NoReturn:
        try:
            plan = self._plan
            if plan.pin:
                os.sched_setaffinity(0, plan.pin)
            if plan.quiet_command:
                sink = os.open(os.devnull, os.O_WRONLY)
                os.dup2(sink, 1)
                os.dup2(sink, 2)
            if os.read(waiting, 1):
                inheritance.restore()
                error = process.execute([os.fsencode(word) for word in plan.command], self._environment)
                os.write(failing, str(error.errno).encode())
        finally:
            os._exit(CommandNotFoundError.status)


def command_environment(plan: Plan) -> list[bytes]:
    if plan.environment is None:
        entries = given_environment()
    else:
        entries = [os.fsencode(f"{name}={value}") for name, value in plan.environment.items()]
    if not plan.swept:
        return entries
    name, value = map(os.fsencode, plan.swept)
    return [*(entry for entry in entries if not entry.startswith(name + b"=")), name + b"=" + value]


def _usable_cpus(wanted: Collection[int]) -> set[int]:
    """Which of these the kernel lets us run on, which may be more than we run on now."""
    if not wanted:
        return set()
    current = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, wanted)
        return os.sched_getaffinity(0)
    except OSError:
        return set()
    finally:
        os.sched_setaffinity(0, current)


def given_environment() -> list[bytes]:
    """Each entry as it came, in its order, even one that is repeated or has no `=`.

    scripts/hwmon saves them in variables, before bash changes them. `python -m hwmon` has no bash.
    """
    received = procfs.read("/proc/self/environ").split(b"\0")[:-1]  # Python may add LC_CTYPE to its copy.
    values = {name: value for name, _, value in (entry.partition(b"=") for entry in received)}
    if b"_HWMON_IGNORED" not in values:
        return received
    entries = []
    for number in itertools.count():
        if name := values.get(b"_HWMON_NAME_%d" % number):
            entries.append(name + b"=" + values[name])
        elif (entry := values.get(b"_HWMON_ENTRY_%d" % number)) is not None:
            entries.append(entry)
        else:
            break
    return entries


def ignored_only_by_python() -> list[signal.Signals]:
    """scripts/hwmon knows which were ignored before. Without it, none is taken to have been."""
    ignored = int(os.environ.get("_HWMON_IGNORED", "0"), 16)
    return [number for number in _IGNORED_BY_PYTHON if not ignored & process.signal_bit(number)]
