"""Questions to a profile's JSON."""

import pytest


def nodes(run, *last):
    """Those whose path ends with these names."""
    return [node for node in run.report["profile"]["tree"] if tuple(node["path"][-len(last) :]) == last]


def milliseconds(run, *last, field="cpu_ns"):
    """`field` is one of a node, or a cause."""
    return sum(node.get(field, node["wall_split"].get(field)) for node in nodes(run, *last)) / 1e6


def about(value, share=0.2):
    """A share of sampled time."""
    return pytest.approx(value, rel=share)


def folded(path):
    """The samples of each stack, without its thread's name."""
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return {tuple(stack.split(";")[1:]): int(samples) for stack, samples in lines}
