"""The union of visits, however late they are reported."""

import random

import pytest

from hwmon.counting.active_time import ActiveTime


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


def test_one_thread_is_exact_whether_or_not_its_visits_are_listed():
    active = ActiveTime()
    active.visits.append((0, 30))
    active.add_unlisted("only", 100, 50, 400)
    active.add_unlisted("only", 70, 400, 1000)
    assert active.total(200) == (200, 200, 200)


def test_unlisted_threads_are_taken_as_independent_where_they_overlap():
    active = ActiveTime()
    active.add_unlisted("first", 1000, 0, 2000)
    active.add_unlisted("second", 1000, 1000, 3000)
    assert active.total(1000) == (500 + 750 + 500, 1000, 2000)


def test_long_settling_lets_the_rings_be_watched():
    active, seen = ActiveTime(), []
    active.visits = [(10 * n, 10 * n + 3) for n in range(50_000)]
    active.settle(10**9, meanwhile=lambda: seen.append(active.covered // 3))
    assert active.covered == 150_000
    assert max(after - before for before, after in zip([0, *seen], [*seen, 50_000], strict=True)) < 5000
