"""What service.c must give."""

from tests.support import total

EACH_WAY = ("work", "thread", "fork")
CALLS_IN_A_STEP = 100


def assert_patched(run, steps):
    calls = steps * CALLS_IN_A_STEP
    assert (run.region["engine"], *total(run.region)) == ("patch", calls, calls, "counted")
    assert run.codes.isdisjoint({"not-patched", "not-watched", "hidden-task", "readings-differ"})
