"""Whether waiting is a region's job, as it is for an event loop, or for a main that joins its workers.

Nothing that hwmon can see proves that, so an idle wait is still reported, but after all else.
"""

from hwmon.analysis.waits.causes import CausedWait
from hwmon.analysis.waits.wording import is_library, words_of
from hwmon.result import Region

_IDLE_CAUSES = ("poll", "condition", "sleep")
_IDLE_CALLS = ("accept", "accept4")
_IDLE_WORDS = frozenset(("loop", "mainloop", "events", "idle", "poll", "epoll", "accept", "join"))
_MOST_OF_THE_RUN = 0.5
_NEARLY_ALL_THE_RUN = 0.9
_FEW_CALLS = 10


def is_idle(region: Region, wait: CausedWait, run_ns: int, inner_wait_ns: int | None) -> bool:
    """`inner_wait_ns` is what the regions inside this one have of the cause, and None if there are none."""
    if wait.cause not in _IDLE_CAUSES and not (wait.blocked and wait.blocked.call in _IDLE_CALLS):
        return False
    name = region.name or ""
    total = region.total
    if is_library(name):  # To name poll or pthread_cond_wait is to name a wait.
        return True
    threads = sum(bool(thread.wall_ns) for thread in region.threads) or 1
    share_of_run = total.wall_ns / threads / max(run_ns, 1)
    is_called_once = (total.calls or 0) <= threads
    has_idle_name = not _IDLE_WORDS.isdisjoint(words_of(name))
    if is_called_once or has_idle_name:
        return share_of_run > _MOST_OF_THE_RUN
    longest_ns = total.wall_per_call.max if total.wall_per_call else 0
    if wait.cause == "poll" and (total.calls or 0) < _FEW_CALLS and longest_ns > _NEARLY_ALL_THE_RUN * run_ns:
        return True  # One of its calls is a loop, as with uv_run.
    # One turn of a loop: its threads hardly ever leave it, and it polls between the regions that it calls.
    polls_itself = wait.cause == "poll" and inner_wait_ns is not None and inner_wait_ns < wait.ns / 2
    return polls_itself and share_of_run > _NEARLY_ALL_THE_RUN
