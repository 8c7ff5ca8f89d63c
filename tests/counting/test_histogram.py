import math
import random

import pytest

from hwmon.counting.histogram import Histogram


def exact(values, percent):
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("size", "tolerance"), [(300, 0), (30_000, 0.01)])
def test_percentiles_of_merged_batches(seed, size, tolerance):
    generator = random.Random(seed)
    values = [int(generator.lognormvariate(12, 2)) for _ in range(size)]
    parts = [Histogram() for _ in range(3)]
    for batch, at in enumerate(range(0, size, 100)):
        parts[batch % 3].add(values[at : at + 100])
    summary = Histogram.merge(parts).summary()
    assert (summary.min, summary.max) == (min(values), max(values))
    assert summary.median == pytest.approx(exact(values, 50), rel=tolerance)
    assert summary.p99 == pytest.approx(exact(values, 99), rel=tolerance)
