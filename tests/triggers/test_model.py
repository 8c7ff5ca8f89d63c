"""Both state machines, held to one model: seeded random runs whose answers are known by construction.

They see different points, and so rightly differ in these ways:

- The runtime and the ring engine end a call at its return instruction, and the other engines in its caller.
  The model takes no fault between the two.
- The ring engine declines tail calls, inlined copies and spans, so it gets only plain programs. In those, no
  recursive call is left unseen while the outer one goes on, since it would take that for a switch of fibers.
- The runtime notices an unseen exit at the next return from further out, and breakpoints only at the region's
  own points. Calls made meanwhile have the wrong parent. So after such an exit, a machine may say that its
  tree and selves are unsure, and its nodes then need only add up to each region's totals.
"""

import functools
from collections import Counter

import pytest

from hwmon.counting.caveats import Caveat
from hwmon.triggers.patch.runtime import events
from tests.support import need
from tests.triggers.model import c_machine, python_machine
from tests.triggers.model.answers import answer_in, right_answer
from tests.triggers.model.runs import KNOWN_BUGS, Run

SEEDS = range(200)
LENGTH = 250

MACHINES = {
    "python-in-callers": functools.partial(python_machine.count, at_returns=False),
    "python-at-returns": functools.partial(python_machine.count, at_returns=True),
    "c": c_machine.count,
}


def by_region(nodes):
    totals = Counter()
    for path, value in nodes.items():
        totals[path[-1]] += value
    return +totals


def differences(run, machine):
    tallies = MACHINES[machine](run)
    right, given = right_answer(run), answer_in(tallies)
    left_unseen = {region for region, caveats in right.caveats.items() if Caveat.EXIT_UNSEEN in caveats}
    wrong = []

    def compare(what, found, expected, but=()):
        for key in {**expected, **found}:
            if key not in but and found.get(key) != expected.get(key):
                wrong.append(f"{what} of {key}: {found.get(key)}, and not {expected.get(key)}")

    compare("calls", given.calls, right.calls)
    compare("faults", given.faults, right.faults)
    compare("caveats", given.caveats, right.caveats)
    keep_costs = left_unseen if "the tree keeps a part of a call left unseen" in KNOWN_BUGS else ()
    compare("calls in the tree", by_region(given.node_calls), right.calls)
    compare("faults in the tree", by_region(given.node_faults), right.faults, but=keep_costs)
    paths = tallies.tree.nodes
    if not tallies.tree.is_unsure:
        # The report calls the self of a region approximate if one directly inside it lacks a call's cost.
        around = {path[-2] for path in paths if len(path) > 1 and path[-1] in left_unseen}
        compare("self", given.self_faults, right.self_faults, but=around)
        compare("calls", given.node_calls, right.node_calls)
        compare("faults", given.node_faults, right.node_faults, but=[p for p in paths if p[-1] in keep_costs])
    elif left_unseen:
        negative = {path: n for path, n in given.node_faults.items() if n < 0 and path[-1] not in keep_costs}
        compare("faults", negative, {})
    else:
        wrong.append("the tree is called unsure, though every exit was seen")
    return wrong


def describe_shortest_failure(seed, is_plain, machine):
    for length in range(LENGTH + 1):
        run = Run(seed, length, is_plain)
        if wrong := differences(run, machine):
            limits = {name: (rule.skip, rule.limit) for name, rule in run.program.rules.items()}
            heading = (
                f"Run({seed}, {length}, {is_plain}) is the shortest that fails. Skip and limit: {limits}"
            )
            return "\n".join([heading, *map(str, run.steps), *wrong])
    return "It did not fail again. Whether the runtime takes its quick path depends on the clock."


@pytest.mark.parametrize(
    ("machine", "programs"),
    [
        ("python-in-callers", "any"),
        ("python-in-callers", "plain"),
        ("python-at-returns", "plain"),
        ("c", "any"),
        ("c", "plain"),
    ],
)
def test_a_machine_gives_the_models_answer(machine, programs):
    if machine == "c":
        need(not events.machine_objection(), events.machine_objection())
    is_plain = programs == "plain"
    for seed in SEEDS:
        print(f"seed {seed}", end=", ", flush=True)  # After an exception or a crash, it is the last one.
        if wrong := differences(Run(seed, LENGTH, is_plain), machine):
            shortest = describe_shortest_failure(seed, is_plain, machine)
            pytest.fail(f"seed {seed}: {wrong[0]}\n{shortest}", pytrace=False)


def test_the_runs_hold_every_case():
    """The generator drops an action that is impossible, so a change to it could drop them all."""
    runs = [Run(seed, LENGTH, is_plain=False) for seed in SEEDS[:30]]
    visits = [visit for run in runs for visit in run.visits]
    assert {visit.is_counted for visit in visits} == {True, False}
    assert {caveat for visit in visits if visit.is_counted for caveat in visit.caveats} == {
        Caveat.EXIT_UNSEEN,
        Caveat.REENTERED,
        Caveat.UNWOUND_INLINE,
        Caveat.STILL_INSIDE,
        Caveat.ENDED_INSIDE,
        Caveat.STOP_NOT_REACHED,
    }
    endings = {run.steps[visit.ended].what.split()[0] for run in runs for visit in run.visits}
    assert endings == {"return", "leave", "enter", "stop", "longjmp", "exception", "land", "end"}
    assert any(step.what.startswith("loop") for run in runs for step in run.steps)
    # A span that outlasts the call around it leaves faults in a node that has no call.
    assert any(answer.node_faults.keys() - answer.node_calls.keys() for answer in map(right_answer, runs))
