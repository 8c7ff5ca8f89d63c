"""Trees that an engine delivers cut or incomplete."""

import pytest

from hwmon.counting import call_tree
from hwmon.counting.caveats import Caveat
from hwmon.counting.gate import Gate
from hwmon.counting.reading import Reading
from hwmon.counting.run_context import RunContext
from hwmon.counting.shared import SharedCounters
from hwmon.counting.thread_table import ThreadTable
from hwmon.events.planning import plan_counters
from hwmon.kernel.poller import Poller
from hwmon.listener import Listener, NoteLog
from hwmon.plan import EventRequest, Plan
from hwmon.session.collect import Collector
from hwmon.session.own_cost import OwnCost
from tests.lines_run import lines_run
from tests.report.samples import result


class Delivery:
    def __init__(self):
        plan, poller, self.log = Plan(command=("program",)), Poller(), NoteLog(Listener())
        (counters,) = plan_counters(EventRequest(("page-faults",)))
        self._run = RunContext(plan, counters, Gate(plan.gate, poller, self.log), self.log, poller)
        self._table = ThreadTable(self._run)

    def thread(self, **faults):
        """One call for each path, which is spelled with a letter for each region."""
        tallies = self._table.new_row(1, 1, 0, "", "").tallies
        for path, number in faults.items():
            cost = Reading(number, (0, number, number, number))
            tallies[path[-1]].calls += 1
            tallies[path[-1]].add_totals(cost)
            tallies.tree.add(tuple(path), 1, cost)
            if path[:-1]:
                tallies[path[-2]].add_nested(cost)
        return tallies

    def regions_and_tree(self, names):
        collector = Collector(self._run, self._table, SharedCounters(self._run), final=True)
        return collector.nest([collector.region(name) for name in names])

    def with_own_cost(self, names):
        regions, tree = self.regions_and_tree(names)
        return OwnCost(self._run.counters, self._table.rows, {}).add_to(result(*regions, tree=tree))

    def collect(self):
        regions, tree = self.regions_and_tree("abc")
        self.regions = {region.name: region.total.counts["page-faults"] for region in regions}
        self.nodes = {"".join(node.path): node.counts["page-faults"] for node in tree}
        return [note.code for note in self.log.notes]


@pytest.fixture
def delivery(monkeypatch):
    monkeypatch.setattr(call_tree, "MOST_NODES", 2)
    return Delivery()


def test_a_cut_tree_keeps_the_callers_and_has_no_self_that_lacks_a_child(delivery):
    delivery.thread(abc=5, ab=20, a=100)
    assert delivery.collect() == ["tree-cut"]
    assert {path: (c.value, c.self) for path, c in delivery.nodes.items()} == {
        "a": (100, 80),
        "ab": (20, None),
    }
    assert delivery.regions["b"].self == 15


def test_a_node_that_one_thread_had_no_room_for_is_partial(delivery):
    delivery.thread(ab=20, a=100)
    delivery.thread(ac=1, ab=20, a=100)
    delivery.collect()
    assert {path: count.status for path, count in delivery.nodes.items()} == {"a": "counted", "ab": "partial"}


def test_unknown_nesting_is_not_passed_off_as_exact(delivery):
    delivery.thread(b=20, a=100).tree.is_unsure = True
    assert delivery.collect() == ["tree-unsure"]
    assert (delivery.regions["a"].status, delivery.regions["a"].self_status) == ("counted", "approximate")
    assert {count.status for count in delivery.nodes.values()} == {"approximate"}


def test_a_partial_child_makes_its_parents_self_approximate(delivery):
    delivery.thread(ab=20, a=100)["b"].mark(Caveat.EXIT_UNSEEN)
    delivery.collect()
    for count in (delivery.regions["a"], delivery.nodes["a"]):
        assert (count.status, count.self_status) == ("counted", "approximate")
    assert delivery.nodes["ab"].status == "partial"


@pytest.mark.parametrize("have_run", [True, False])
def test_collecting_takes_linear_work(have_run):
    def lines(number):
        delivery, names = Delivery(), [chr(0x100 + each) for each in range(number)]
        paths = [names[0], *(names[0] + name for name in names[1:])] if have_run else []
        delivery.thread(**dict.fromkeys(paths, 1))
        return lines_run(delivery.with_own_cost, names)

    assert lines(500) <= 10.5 * lines(50)


def test_a_path_is_added_without_visiting_the_nodes_above_it():
    def lines(depth):
        tree, cost, path = call_tree.CallTree(), Reading(1, ()), tuple(map(str, range(depth)))
        tree.add(path, 1, cost)
        return lines_run(lambda: tree.add((*path, str(len(tree.nodes))), 1, cost))

    assert lines(200) == lines(2)
