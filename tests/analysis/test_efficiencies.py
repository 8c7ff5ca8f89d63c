"""The POP efficiencies, and the findings about threads and ranks that wait for each other."""

import random

import pytest

from hwmon.analysis.balance import EFFICIENCIES, USEFUL_AND_WAIT, busiest, waited_for, without_threads
from hwmon.analysis.baseline import compare, in_reading_order
from hwmon.analysis.findings.imbalance import imbalance
from hwmon.analysis.findings.model import Weight
from hwmon.analysis.merging.ranks import merge_ranks
from hwmon.analysis.merging.runs import average_runs
from hwmon.analysis.metrics import add_metrics
from hwmon.plan import EventRequest
from hwmon.result import Busiest, Node, Spread, WallSplit
from tests.report.samples import MS, region, result, thread


def team(name, *members, are_ranks=False):
    """Each member is its ms of work, of waiting and perhaps of sleep. None never enters."""

    def row(number, work, wait, asleep=0):
        split = WallSplit(cpu=work * MS, condition=wait * MS, sleep=asleep * MS)
        times = {"work_ns": work * MS, "wait_ns": wait * MS, "wall_split": split}
        return thread(100 + number, 1, **times)._replace(wall_ns=sum(split))

    rows = [row(n, *member) if member else thread(100 + n, None) for n, member in enumerate(members)]
    whole = region([each._replace(rank=n) for n, each in enumerate(rows)] if are_ranks else rows, name)
    work, wait = (sum(getattr(each, field) or 0 for each in rows) for field in ("work_ns", "wait_ns"))
    return whole._replace(total=whole.total._replace(work_ns=work, wait_ns=wait))


def measured(*regions, paths=(), **fields):
    tree = tuple(Node(tuple(path.split()), 1, 1, {}) for path in paths)
    return add_metrics(result(*regions, **{"tree": tree, "elapsed_ns": 200 * MS} | fields), EventRequest())


def merged(ranks):
    return add_metrics(merge_ranks(ranks), EventRequest())


def job(members, paths=(), saved=lambda whole: whole):
    """The merge of a file for each rank. `members` has, for each region, those of all ranks."""
    ranks = zip(*members.values(), strict=True)
    return merged(
        [saved(measured(*map(team, members, own), paths=paths, rank=n)) for n, own in enumerate(ranks)]
    )


def efficiencies(outcome, index=0):
    return [outcome.regions[index].total.metrics.get(name) for name in EFFICIENCIES]


def messages(outcome):
    return {finding.code: finding.message for finding in imbalance(outcome)}


def test_efficiencies_are_alike_however_the_job_was_saved():
    for seed in range(30):
        chance = random.Random(seed)
        members = [(chance.randrange(1, 99), chance.randrange(1, 99)) for _ in range(chance.randrange(2, 7))]
        work, runtime = [each[0] for each in members], max(map(sum, members))
        mean = sum(work) / len(work)
        by_pop = pytest.approx([mean / max(work), max(work) / runtime, mean / runtime])
        outside = measured(team("step", *members, None, are_ranks=True))
        totals = job({"step": members}, saved=without_threads)
        for outcome in (outside, job({"step": members}), totals, without_threads(job({"step": members}))):
            assert efficiencies(add_metrics(outcome, EventRequest())) == by_pop
            assert busiest(outcome.regions[0]).rank == work.index(max(work))
        assert efficiencies(add_metrics(without_threads(outside), EventRequest())) == by_pop


def test_only_threads_that_wait_for_each_other_have_efficiencies():
    loop = team("loop", (10, 0), (30, 0))
    assert efficiencies(measured(loop)) == [None] * 3 and not messages(measured(loop))
    assert efficiencies(measured(loop, team("step", (10, 20), (30, 0)))) == pytest.approx([2 / 3, 1, 2 / 3])
    assert efficiencies(measured(team("loop", (10, 0), (30, 0), are_ranks=True)))[1] == 1
    assert efficiencies(measured(team("step", (10, 20)), rank=0)) == [None] * 3
    assert efficiencies(measured(team("step", (10, 20), (30, 0))._replace(throttled=True))) == [None] * 3


def test_totals_of_an_older_release_give_only_the_load_balance():
    def older(whole):
        (only,) = without_threads(whole).regions
        spreads = {name: each for name, each in only.total.per_thread.items() if name != USEFUL_AND_WAIT}
        return whole._replace(regions=(only._replace(total=only.total._replace(per_thread=spreads)),))

    assert efficiencies(job({"step": [(10, 20), (30, 0)]}, saved=older)) == [pytest.approx(2 / 3), None, None]


def test_runs_whose_busiest_threads_differ_do_not_even_out():
    runs = [measured(team("step", *members)) for members in ([(10, 30), (30, 10)], [(30, 10), (10, 30)])]
    mean = add_metrics(average_runs(runs), EventRequest())
    assert efficiencies(mean) == pytest.approx([2 / 3, 3 / 4, 1 / 2])
    assert (
        "the busiest thread, which is not the same in each run, works 1.50"
        in messages(mean)["work-imbalance"]
    )


def test_a_comparison_shows_the_parallel_efficiency_alone():
    before, after = (measured(team("step", (10, wait), (10, wait))) for wait in (10, 5))
    (changes,) = in_reading_order(compare(after, before))
    assert [change.event for change in changes if change.event in EFFICIENCIES] == ["parallel-efficiency"]


UNEVEN = {
    "run": [(40, 62), (100, 2)],
    "force": [(20, 0), (60, 0)],
    "lists": [(10, 0), (30, 0)],
    "exchange": [(1, 62), (1, 2)],
}
PATHS = ("run", "run force", "run lists", "run exchange")


@pytest.mark.parametrize("saved", [lambda whole: whole, without_threads])
def test_the_late_rank_and_its_function_are_named(saved):
    assert messages(job(UNEVEN, PATHS, saved)) == {
        "work-imbalance": "force is out of balance: the others wait for rank 1, which works 1.50 times "
        "the mean. Perfect balance would save about 20.0 ms of 200 ms. In run, parallel efficiency is 69% "
        "(load balance 70%, communication 98%). Share the work more evenly between the ranks."
    }


def test_a_function_that_only_the_late_rank_runs():
    outcome = job({"run": [(90, 0), (30, 60)], "save": [(55, 0), None]}, ("run", "run save"))
    assert (
        "save is out of balance: the others wait for rank 0, which alone"
        in messages(outcome)["work-imbalance"]
    )


def test_a_function_in_which_another_thread_has_more_work_is_not_blamed():
    regions = team("run", (100, 0), (40, 60)), team("other", (1, 0), (39, 0))
    (finding,) = imbalance(measured(*regions, paths=("run", "run other")))
    assert finding.message.startswith("run is out of balance: the others wait for thread 100 (worker),")


def test_the_caller_is_named_where_there_are_several():
    def node(path, work, most):
        return Node(path, 1, 1, {}, work_ns=work * MS, busiest=Busiest(100, 100, "worker", most * MS))

    tree = node(("run",), 140, 100), node(("run", "copy"), 40, 21), node(("run", "pack", "copy"), 60, 59)
    (finding,) = imbalance(
        measured(team("run", (100, 0), (40, 60)), team("copy", (80, 0), (20, 0)), tree=tree)
    )
    assert finding.message.startswith("copy, called from pack, is out of balance")


def test_a_thread_of_a_rank_that_has_several():
    ranks = [measured(team("step", (10, 30), (work, 40 - work)), rank=n) for n, work in enumerate((10, 40))]
    assert "wait for thread 101 of rank 1," in messages(merged(ranks))["work-imbalance"]


def test_threads_with_different_jobs_are_not_out_of_balance():
    regions = team("run", (100, 1), (100, 1)), team("a", (90, 0), (10, 0)), team("b", (10, 0), (90, 0))
    assert not messages(measured(*regions, paths=("run", "run a", "run b")))


def test_even_work_and_much_communication():
    outcome = job({"run": [(15, 85)] * 2, "exchange": [(1, 80)] * 2}, ("run", "run exchange"))
    assert list(messages(outcome)) == ["communication"]
    assert messages(outcome)["communication"].startswith(
        "run spends 85% of its time waiting in MPI, mostly in exchange. Its parallel efficiency is 15% "
        "(load balance 100%, communication 15%). Uneven work does not explain that."
    )
    assert "waiting in OpenMP. Its" in messages(measured(team("run", (15, 85), (15, 85))))["communication"]
    assert not messages(job({"run": [(85, 15)] * 2}))


def test_any_job_that_mostly_waits_has_a_finding():
    for seed in range(200):
        chance = random.Random(seed)
        work = [chance.randrange(1, 99) for _ in range(chance.randrange(2, 6))]
        runtime = max(max(work), 2 * sum(work) // len(work)) + chance.randrange(20, 99)
        assert messages(job({"run": [(each, runtime - each) for each in work]})), seed


def test_one_ranks_file_says_how_to_see_the_rest():
    message = messages(measured(team("run", (15, 85)), rank=3))["communication"]
    assert message.startswith("run spends 85% of its time waiting in MPI. This is only rank 3.")


def test_the_others_wait_for_a_rank_that_sleeps():
    message = messages(job({"run": [(20, 80), (20, 1, 79)]}))["communication"]
    assert "The others wait for rank 1, which is off the CPU for 79.0 ms (sleep)." in message
    totals = job({"run": [(20, 80), (20, 1, 79)]}, saved=without_threads)
    assert "They wait for threads that are off the CPU for 79.0 ms" in messages(totals)["communication"]


def test_waiting_on_a_crowded_machine_is_not_the_programs_fault():
    only = team("run", (15, 85), (15, 85))
    split = WallSplit(cpu=30 * MS, runnable=100 * MS, condition=70 * MS)
    (finding,) = imbalance(measured(only._replace(total=only.total._replace(wall_split=split))))
    assert (finding.code, finding.weight) == ("communication", Weight.ROUTINE)
    assert "lack CPUs" in finding.message


def test_waiting_for_work_outside_the_region_is_not_laid_to_communication():
    found = messages(job({name: UNEVEN[name] for name in ("force", "exchange")}, ("force", "exchange")))
    assert list(found) == ["work-imbalance", "communication"]
    assert "The others wait for rank 1, which comes last." in found["communication"]


def test_critical_sections_have_their_own_advice():
    only = team("run", (15, 85), (15, 85))
    only = only._replace(total=only.total._replace(wall_split=WallSplit(cpu=30 * MS, lock=170 * MS)))
    assert "critical sections" in messages(measured(only))["communication"]


def test_a_rank_without_a_cpu_is_no_communication():
    step = team("step", (100, 0), (100, 50), are_ranks=True)
    late = step.threads[0]._replace(wall_ns=150 * MS, wall_split=WallSplit(cpu=100 * MS, runnable=50 * MS))
    (step,) = measured(step._replace(threads=(late, step.threads[1]))).regions
    assert [step.total.metrics[name] for name in EFFICIENCIES] == [1, 1, 1]


def test_nobody_is_waited_for_where_the_extra_work_explains_little_of_the_waiting():
    uneven, exchange = measured(team("step", (100, 0), (20, 80)), team("exchange", (8, 10), (2, 700))).regions
    assert waited_for(uneven).tid == 100 and waited_for(exchange) is None


def test_a_rank_with_no_one_busiest_thread_can_be_the_busiest_rank():
    def rank(number, most):
        work = Spread(2, 4, most - 4, 8 - most, most)
        node = Node(("f",), 2, 9, {}, work_ns=8, wait_ns=0, per_thread={"work": work})
        return measured(team("f", (1, 0), (1, 0)), tree=(node,), rank=number)

    (node,) = merged([rank(0, 5), rank(1, 6)]).tree
    assert (node.busiest.rank, node.busiest.work_ns, node.metrics["work-imbalance"]) == (1, 6, 1.5)
