"""Entries and exits in any order, and the tree and self counts that come of them."""

import random
from collections import Counter

import pytest

from hwmon.counting.call_tree import CallTree
from hwmon.counting.nesting import Nesting
from hwmon.counting.reading import Reading


def at(time):
    return Reading(time, (time,))


def costs(tree):
    return {"".join(path): (calls, cost.time) for path, (calls, cost) in tree.nodes.items()}


@pytest.mark.parametrize("seed", range(20))
def test_each_instant_is_in_the_self_of_the_last_region_to_open(seed):
    generator, tree = random.Random(seed), CallTree()
    nesting, inside = Nesting(tree), []
    calls, whole, nested, own = Counter(), Counter(), Counter(), Counter()
    steps = [generator.choice("abcd") for _ in range(200)]
    steps += [name for name, times in Counter(steps).items() if times % 2]
    for time, name in enumerate(steps):
        if name in inside:
            inside.remove(name)
            nested[name] += (nesting.close(name, at(time), 1) or at(0)).time
        else:
            inside.append(name)
            calls[name] += 1
            nesting.open(name, at(time))
        whole.update(inside)
        own.update(inside[-1:])
    assert whole - nested == own
    found = costs(tree)
    for name in calls:
        nodes = [node for path, node in found.items() if path[-1] == name]
        assert tuple(map(sum, zip(*nodes, strict=True))) == (calls[name], whole[name])
        assert sum(cost for path, (_, cost) in found.items() if path[-2:-1] == name) == nested[name]


def test_of_two_that_begin_together_the_longer_is_outside():
    nesting, start = Nesting(tree := CallTree()), at(0)
    nesting.open("b", start)
    nesting.open("a", start)
    assert nesting.close("b", at(3), 1) is None
    assert nesting.close("a", at(10), 1) == at(3)
    assert costs(tree) == {"a": (1, 10), "ab": (1, 3)} and not tree.is_unsure


def test_what_ran_in_an_abandoned_call_is_not_in_the_self_of_the_one_around_it():
    nesting = Nesting(tree := CallTree())
    for time, name in enumerate("abc"):
        nesting.open(name, at(time))
    nesting.close("c", at(7), 1)
    assert nesting.close("b", at(8), 1, is_kept=False) is None
    assert nesting.close("a", at(9), 1) == at(5)
    assert costs(tree) == {"a": (1, 9), "ab": (1, 0), "abc": (1, 5)} and tree.is_unsure
