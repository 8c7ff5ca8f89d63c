"""Notes on what a simulated profile lacks, or what distorts it."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from hwmon.phrases import listed
from hwmon.result import Hotspot, Note
from hwmon.session.line_notes import notes_about_lines
from hwmon.session.sampling.libraries import is_openmp_runtime
from hwmon.session.simulated.profile.names import IN_NO_FILE, PLT, SourceFunction

_NOTABLE_SHARE = 0.1


def is_unnamed(function: SourceFunction) -> bool:
    return function.name is None and function != PLT


def about_functions(own: Mapping[SourceFunction, int], event: str) -> Iterator[Note]:
    """`own` has the count of `event` in each function's own code."""
    total = sum(own.values())
    in_openmp = 0
    unnamed: Counter[str] = Counter()
    for function, count in own.items():
        if is_openmp_runtime(function.object):
            in_openmp += count
        elif is_unnamed(function):
            unnamed[function.object] += count
    if in_openmp > _NOTABLE_SHARE * total:
        yield Note(
            "simulated-spin",
            f"{in_openmp / total:.0%} of {event} is in the OpenMP runtime, where threads spin while they "
            "wait. Run the program with OMP_WAIT_POLICY=passive to leave that out.",
        )
    for path, count in unnamed.most_common():
        if count > _NOTABLE_SHARE * total:
            why = (
                f"code of {os.path.basename(path)} that has no symbols. Install its debug package, or give "
                "an unstripped copy with --symbol-file."
            )
            if path == IN_NO_FILE.object:
                why = "code that is in no file, such as a JIT compiler's. Only sampling can name that."
            yield Note("unnamed-samples", f"{count / total:.0%} of {event} is in {why}")


def about_callees(incomplete: Collection[str]) -> Iterator[Note]:
    if incomplete:
        yield Note(
            "callees-left-out",
            f"The counts with callees are too low for {listed(incomplete)}, since callgrind cannot tell "
            "whose some calls are. --simulate -f says why for each. Those of their own code hold.",
        )


def about_lines(hotspots: Sequence[Hotspot], total: int, named: Collection[str]) -> Iterator[Note]:
    """Code whose function is not among the `named` lacks more than lines, and has a note of its own."""
    return notes_about_lines((spot for spot in hotspots if spot.file or spot.function in named), total)
