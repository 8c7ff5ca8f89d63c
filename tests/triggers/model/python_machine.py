"""Show a run to breakpoints/regions.py, as an engine would."""

from hwmon.counting.reading import Reading
from hwmon.counting.tally import Tallies
from hwmon.triggers.breakpoints.regions import ThreadRegions


def count(run, at_returns):
    """With `at_returns`, entries and return instructions are always armed, as under the ring engine.

    Otherwise the machine sees only the points that it has asked for, and a call ends in its caller.
    """
    rules = run.program.rule_set()
    regions = ThreadRegions(Tallies({}), None, first_task=True, gated=False)
    reading = Reading(0, (0, 0, 0, 0))
    regions.adopt(rules, {}, at_returns, reading)
    always_armed = set(rules.by_point).union(*rules.returns.values()) if at_returns else set()
    armed = set()
    for time, step in enumerate(run.steps, 1):
        while regions.changed:
            point = regions.changed.pop()
            (armed.add if point in regions.wanted else armed.discard)(point)
        assert armed == regions.wanted.keys()
        reading = Reading(time, (0, time, time, step.faults))
        if step.unwinds_to:
            regions.unwind(step.unwinds_to, reading)
        elif step.point in (always_armed or armed):
            regions.count_hit("model")
            regions.leave(step.point, step.sp, reading)
            regions.enter(step.point, step.sp, step.returns_to, reading)
    regions.end_calls(reading, run.ending, lambda frame: frame.rule.name not in run.left_unseen)
    regions.end_spans(reading)
    return regions.tallies
