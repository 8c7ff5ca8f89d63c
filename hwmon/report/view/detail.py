"""How much of a result a report shows, so that it fits one screen."""

from collections.abc import Iterator
from typing import NamedTuple

from hwmon.result import Result

MOST_THREADS = 64
_SCREEN_LINES = 45
_REGIONS_ON_A_SCREEN, _MOST_REGIONS = 5, 40


class Detail(NamedTuple):
    """At most so many `regions` are shown by thread, in so many rows, under so many rows of `overview`.

    `statistics` adds the distributions under each total, and each thread's own profile. Without
    `all_events`, threads show the leading event only, and a comparison each region's leading change.
    Without `all_waits`, only the main causes of waiting are shown, with one lock and one slow call.
    With no `threads`, a region has only its summary.
    """

    regions: int = 4
    threads: int = MOST_THREADS
    overview: int = _MOST_REGIONS
    statistics: bool = True
    all_events: bool = True
    all_waits: bool = True


EVERYTHING = Detail(regions=1000, threads=1000, overview=1000)


def most_lines(result: Result) -> int:
    """One screen, and a line for each further region that the user asked for."""
    return _SCREEN_LINES + max(0, min(len(result.regions), _MOST_REGIONS) - _REGIONS_ON_A_SCREEN)


def ever_less(result: Result) -> Iterator[Detail]:
    """What to try, in this order, until the report fits. The last is used even if it does not."""
    several = len(result.regions) > 1
    for regions in range(min(len(result.regions), Detail().regions), 0, -1):
        yield Detail(regions)
        yield Detail(regions, statistics=False)
    # The overview of several regions has every event.
    brief = Detail(1, statistics=False, all_events=not several)
    for threads in (MOST_THREADS, 32, 24, 16, 12, 8):
        yield brief._replace(threads=threads)
    brief = brief._replace(all_waits=False)
    for threads in (8, 4, 2):
        yield brief._replace(threads=threads)
    if several:
        yield brief._replace(threads=0)
        for overview in (_MOST_REGIONS, 30, 20, 15):
            yield brief._replace(regions=0, overview=overview)
