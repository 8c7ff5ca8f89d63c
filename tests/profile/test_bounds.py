"""What is kept of a long run has a bound, and still adds up."""

import random

import pytest

from hwmon.report.view.sampled.recursion import without_recursion
from hwmon.session.sampling.results.paths import PathStep
from hwmon.session.sampling.results.profile import innermost
from hwmon.session.sampling.results.tree import MOST_NODES, Times, largest_nodes
from hwmon.session.sampling.taking import accounts
from hwmon.session.sampling.taking.thread import ThreadAccount
from hwmon.symbols.unwinding.places import CodePlace

PLACES = [CodePlace("program", address) for address in range(50)]


def test_stacks_that_never_repeat(monkeypatch):
    monkeypatch.setattr(accounts, "MOST_STACKS", 2000)
    dice, kept, live = random.Random(1), accounts.Accounts(), ThreadAccount(1, 1, "thread")
    usual = tuple(PLACES[:30])
    for _ in range(20):
        live.samples.update(tuple(dice.choices(PLACES, k=30)) for _ in range(1000))
        live.samples[usual] += 100
        kept.shorten_rare_stacks([live])
        assert len(live.samples) <= 2000
    assert (live.samples.total(), live.samples[usual], kept.has_shortened) == (22_000, 2000, True)
    assert innermost([live]).total() == 22_000 and set(innermost([live])) == set(PLACES)
    by_root = sum(count for stack, count in live.samples.items() if stack[-1] is PLACES[0])
    assert by_root == pytest.approx(20_000 / len(PLACES), rel=0.2)


def test_threads_that_come_and_go():
    kept = accounts.Accounts()
    for tid in range(1, 10_001):
        account = ThreadAccount(1, tid, f"worker {tid}")
        account.samples[(PLACES[0],)] = 1000 if tid == 7 else 1
        kept.keep(account, None)
    rows = list(kept)
    assert len(rows) < accounts.MOST_ENDED + 300 and 7 in {row.tid for row in rows}
    assert (sum(row.threads for row in rows), sum(row.samples.total() for row in rows)) == (10_000, 10_999)


def random_paths(seed, count, names, length):
    dice, by_path = random.Random(seed), {}
    for _ in range(count):
        path = tuple(PathStep(name, "") for name in ["main", *dice.choices(names, k=dice.randrange(length))])
        by_path.setdefault(path, Times()).add("cpu", dice.randrange(1, 100), is_on_cpu=True)
    return by_path


def test_a_large_tree_keeps_all_of_its_time():
    by_path = random_paths(1, 3000, "abcdefgh", 12)
    tree = largest_nodes(by_path)
    assert len(tree) == MOST_NODES
    for node in tree[::97]:
        below = (
            t for path, t in by_path.items() if tuple(s.name for s in path[: len(node.path)]) == node.path
        )
        assert node.cpu_ns == sum(times.cpu_ns for times in below)


def test_folding_recursion_is_as_if_each_stack_had_been_folded():
    for seed in range(20):
        by_path, folded = random_paths(seed, 40, "abc", 7), {}
        for path, times in by_path.items():
            short = ()
            for step in path:
                short = short[: short.index(step) + 1] if step in short else (*short, step)
            folded.setdefault(short, Times()).include(times)
        found = {node.path: node.cpu_ns for node in without_recursion(largest_nodes(by_path)) if node.cpu_ns}
        assert found == {node.path: node.cpu_ns for node in largest_nodes(folded)}
