"""The readers of callgrind's files and of --cache-model, and the sums over a call graph."""

import random
from collections import Counter

import pytest

from hwmon.options.cache_model import parse_caches
from hwmon.session.simulated.call_graph import CallGraph
from hwmon.session.simulated.dumps import parse_dump
from hwmon.session.simulated.region_cost import Omission, cost_of
from hwmon.session.simulated.workers import StartedBodies
from hwmon.symbols.sites import CodeSite

HEADER = "creator: callgrind-3\ndesc: Trigger: Program termination\nevents: Ir Dr\nsummary: 1\n\nob=/p\n"
FUNCTIONS = 5


def random_run(chance, region):
    """A dump of a random tree of calls, and the true calls and cost of the region in it."""
    lines, truth = [], Counter()

    def call(stack):
        callees = [chance.randrange(FUNCTIONS) for _ in range(chance.randrange(3 if len(stack) < 5 else 1))]
        cost = chance.randrange(1, 100)
        for callee in callees:
            inner = call([*stack, callee])
            cost += inner
            depth = "'2" if callee in stack and callee != stack[-1] else ""
            lines.append(f"fn=f{stack[-1]}\ncfn=f{callee}{depth}\ncalls=1 {callee + 1:#x} \n0x99 {inner}\n")
            if callee in region and region.isdisjoint(stack):
                truth.update(calls=1, cost=inner)
        return cost

    whole = call(["main"])
    return f"{HEADER}{''.join(lines)}\ntotals: {whole}\n", truth


def test_a_region_is_exact_or_else_marked_and_too_low():
    outcomes = Counter()
    for seed in range(500):
        chance = random.Random(seed)
        region = set(chance.sample(range(FUNCTIONS), chance.randrange(1, 4)))
        text, truth = random_run(chance, region)
        sites = [CodeSite(number + 1, "", "/p", "function") for number in region]
        graph = CallGraph([parse_dump(text)], {("/p", site.address) for site in sites})
        found = cost_of(graph, sites, StartedBodies())
        if found.omissions:
            assert found.omissions == {Omission.NESTING} and len(region) > 1
            assert found.calls <= truth["calls"] and found.costs["Ir"] <= truth["cost"], seed
        else:
            assert (found.calls, found.costs["Ir"]) == (truth["calls"], truth["cost"]), seed
        outcomes[bool(found.omissions)] += 1
    assert outcomes[False] > outcomes[True] > 0


def test_a_dump_that_is_cut_short_is_no_dump():
    text = random_run(random.Random(5), set())[0]
    assert parse_dump(text).totals["Ir"] > 0
    assert [size for size in range(len(text)) if parse_dump(text[:size])] == []


def test_a_cache_is_one_that_valgrind_takes_or_is_refused():
    chance, accepted = random.Random(1), 0
    pieces = ["", "0", "1", "12", "48K", "32 KiB", "64", "8M", "4G", "-1", "x", "9" * 30]
    for _ in range(3000):
        text = chance.choice(["l1d=", "LL=", "l2=", ""]) + ":".join(
            chance.choices(pieces, k=chance.randrange(4))
        )
        try:
            ((size, ways, line),) = parse_caches(text).values()
        except ValueError:
            continue
        assert line < size < 2**31 and size / ways / line in {2**power for power in range(31)}, text
        accepted += 1
    assert accepted > 20
    with pytest.raises(ValueError, match="l1i, l1d or ll"):
        parse_caches("l2=1M")
