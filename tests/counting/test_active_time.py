"""The union of visits, however late they are reported."""

import random

import pytest

from hwmon.counting.tally import ActiveTime


@pytest.mark.parametrize("seed", range(30))
def test_settling_on_the_way_changes_nothing(seed):
    generator = random.Random(seed)
    visits = [(start := generator.randrange(1000), start + generator.randrange(40)) for _ in range(40)]
    active, waiting = ActiveTime(), list(visits)
    for now in sorted(generator.sample(range(1000), 5)):
        reported_by = now + generator.randrange(10)
        active.visits += [visit for visit in waiting if visit[1] <= reported_by]
        waiting = [visit for visit in waiting if visit[1] > reported_by]
        active.settle(now, [start for start, _ in waiting])
        assert all(end > now for _, end in active.visits)
    active.visits += waiting
    active.settle()
    assert active.covered == len({moment for visit in visits for moment in range(*visit)})
