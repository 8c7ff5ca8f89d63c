"""The one form in which the right answer and a machine's are compared."""

from collections import Counter, defaultdict
from typing import NamedTuple

from hwmon.counting.caveats import Caveat

FAULTS_WORD = 3
"""Of a group's reading, after its header."""


class Answer(NamedTuple):
    """The first four are by region, and the last two by path in the call tree. None holds a zero."""

    calls: dict
    faults: dict
    caveats: dict
    self_faults: dict
    node_calls: dict
    node_faults: dict


def _answer(*parts):
    return Answer(*({key: value for key, value in part.items() if value} for part in parts))


def right_answer(run):
    """Each fault belongs to the visits that were open when it was taken, and is the self of the latest."""
    calls, faults, self_faults, node_calls, node_faults = (Counter() for _ in range(5))
    caveats, beginning = defaultdict(set), defaultdict(list)
    for visit in run.visits:
        if visit.is_counted:
            beginning[visit.began].append(visit)
    inside, faults_before = [], 0
    for number, step in enumerate(run.steps):
        taken, faults_before = step.faults - faults_before, step.faults
        path = ()
        for visit in inside:
            path += (visit.region,)
            if Caveat.EXIT_UNSEEN not in visit.caveats:
                faults[visit.region] += taken
                node_faults[path] += taken
                self_faults[visit.region] += taken if visit is inside[-1] else 0
        inside = [visit for visit in inside if visit.ended != number]
        for visit in beginning[number]:
            inside.append(visit)
            calls[visit.region] += 1
            caveats[visit.region] |= visit.caveats
            node_calls[tuple(each.region for each in inside)] += 1
    return _answer(calls, faults, caveats, self_faults, node_calls, node_faults)


def answer_in(tallies):
    def faults_in(reading):
        return reading.words[FAULTS_WORD] if reading else 0

    nodes = tallies.tree.nodes
    return _answer(
        {name: tally.calls for name, tally in tallies.items()},
        {name: faults_in(tally.sums()) for name, tally in tallies.items()},
        {name: set(tally.caveats) for name, tally in tallies.items()},
        {name: faults_in(tally.sums()) - faults_in(tally.nested) for name, tally in tallies.items()},
        {path: calls for path, (calls, _) in nodes.items()},
        {path: faults_in(cost) for path, (_, cost) in nodes.items()},
    )
