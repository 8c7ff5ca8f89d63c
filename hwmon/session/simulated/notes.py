"""What the reader of a simulated result should know."""

import re
from collections.abc import Collection, Iterator, Sequence

from hwmon.errors import CannotMeasureError
from hwmon.phrases import listed
from hwmon.result import Cache, Note, Simulator
from hwmon.session.simulated.programs import SimulatedThread

_UNKNOWN_INSTRUCTION = re.compile(r"Unrecognised instruction at address .*\n\s*at 0x\w+: (.*)")
_PRIVILEGED = re.compile(r"Can't execute setuid/setgid/setcap executable: (.*)")
_UNKNOWN_CALL = re.compile(r"WARNING: unhandled \S+ syscall: (\d+)")
_ASSERTION = re.compile(r"^\w+grind: (.*Assertion .*|.*Giving up.*)", re.MULTILINE)
_COMPLAINT = re.compile(r"^(?:[Vv]algrind:|[Cc]allgrind:|Error:|vex:) *(\S.*)", re.MULTILINE)


def describe_model(simulator: Simulator, uses_caches: bool) -> Note:
    caches = ", ".join(f"{name}={_as_typed(cache)}" for name, cache in simulator.caches.items())
    model = f" All threads of a process share the caches: {caches}." if uses_caches else ""
    return Note("simulated", f"The counts are from Valgrind's model of a CPU, not from counters.{model}")


def _as_typed(cache: Cache) -> str:
    shift, unit = next(pair for pair in ((20, "M"), (10, "K"), (0, "")) if not cache.size % (1 << pair[0]))
    return f"{cache.size >> shift}{unit}:{cache.ways}:{cache.line}"


def missed_work(log: str) -> Iterator[Note]:
    """Where the command could not do under Valgrind what it does without."""
    if places := _UNKNOWN_INSTRUCTION.findall(log):
        yield Note(
            "unknown-instruction",
            f"Valgrind does not know an instruction in {listed(places)}, and raised SIGILL there. Unless "
            "that is the program's own trap, build without AVX-512, as with -march=x86-64-v3.",
        )
    if failures := _ASSERTION.findall(log):
        yield Note(
            "valgrind-failed",
            f"Valgrind failed and ended a process: {failures[0]} Try a newer Valgrind.",
        )
    if programs := _PRIVILEGED.findall(log):
        yield Note(
            "privileged-program",
            f"Valgrind refused to run {listed(programs)}, which is setuid or setgid or has capabilities. "
            "Simulate only the part of the command that needs no such program.",
        )


def own_requests(requests: Collection[str]) -> Iterator[Note]:
    if requests:
        yield Note(
            "callgrind-requests",
            f"The program used {listed(sorted(requests))}, so callgrind left out a part of its work. Build "
            "it with -DNVALGRIND, which removes such requests, and choose what to count with -f.",
        )


def unknown_calls(log: str) -> Iterator[Note]:
    if numbers := _UNKNOWN_CALL.findall(log):
        yield Note(
            "unknown-system-call",
            f"Valgrind does not know system call {listed(numbers)}, and failed it with ENOSYS, so the "
            "program may have taken another path. A newer Valgrind may know it.",
        )


def about_threads(rows: Sequence[SimulatedThread]) -> Iterator[Note]:
    """Why some rows are missing or incomplete."""
    if lost := [f"{row.tid} ({row.comm})" for row in rows if row.has_lost_counts]:
        yield Note(
            "counts-lost",
            f"callgrind gave no counts, or not all, for {listed(lost)}. It gives none for a process that is "
            "still running or gets SIGKILL, for the other threads at an exec, after a fork that bypasses the "
            "C library, or on a full disk. Let every process exit, or end it with SIGTERM.",
        )
    if merged := [str(row.tid) for row in rows if row.is_in_another_row]:
        yield Note(
            "threads-merged",
            f"Without glibc, callgrind cannot tell a new thread from one that has ended. So {listed(merged)} "
            "are counted in the rows of earlier threads. The totals hold.",
        )


def about_regions(rows: Sequence[SimulatedThread]) -> Iterator[Note]:
    for name, omission in dict.fromkeys(
        (name, omission) for row in rows for name, own in row.omissions.items() for omission in own
    ):
        yield Note("not-simulated", f"{name} {omission.value}", name)


def explain_no_counts(command: str, log: str) -> CannotMeasureError:
    if "debuginfo reader" in log:
        return CannotMeasureError(
            f"Valgrind cannot read the debug information of {command} or of a library. "
            "Build with -gdwarf-4, or install a newer Valgrind."
        )
    said = " ".join(_COMPLAINT.findall(log)[:3])
    return CannotMeasureError(
        f"Valgrind ended without the counts of {command}{f': {said}' if said else ''}".rstrip(".")
        + ". See whether `valgrind --tool=callgrind` can run it, and that TMPDIR has room."
    )
