"""A glob may match tens of thousands of functions, so no step may do more than its share for each."""

import pytest

from hwmon.analysis.advice import add_advice
from hwmon.analysis.baseline import compare
from hwmon.analysis.findings.choice import choose_findings
from hwmon.analysis.merging.runs import average_runs
from hwmon.analysis.metrics import add_metrics
from hwmon.plan import EventRequest, Plan
from hwmon.report.formats import FORMATS, render
from hwmon.report.style import Style
from hwmon.report.view import report
from hwmon.result import NOT_COUNTED, Count, Node, Note, Status
from tests.lines_run import lines_run
from tests.report.samples import FAULTS, region, result, thread

FEW, MANY = 40, 240
KINDS = {
    "ran": lambda name: region([thread(100, Count(7, self=7), calls=3)], name),
    "throttled": lambda name: region([7], name, throttled=True),
    "never ran": lambda name: region([None], name),
    "not counted": lambda name: region(
        [thread(100, NOT_COUNTED, calls=None)], name, calls_status=Status.NOT_COUNTED
    ),
}


def many(number, kind="ran"):
    regions = [KINDS[kind](f"fn{each}") for each in range(number)]
    paths = [("fn0",), *(("fn0", each.name) for each in regions[1:])] if kind == "ran" else []
    tree = tuple(Node(path, 3, 3000, {FAULTS: Count(7, self=7)}) for path in paths)
    return result(*regions, tree=tree)


def assert_linear(work, make=many):
    assert lines_run(work, make(MANY)) <= 1.05 * MANY / FEW * lines_run(work, make(FEW))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", FORMATS)
def test_a_report_takes_linear_work(format, kind):
    assert_linear(lambda run: render(run, Style(format), None, None), lambda number: many(number, kind))


@pytest.mark.parametrize("kind", ["ran", "throttled"])
def test_a_comparison_takes_linear_work(kind):
    def work(run):
        return render(run, Style(verbose=True), compare(run, run, [(FAULTS, 5)]), None)

    assert_linear(work, lambda number: many(number, kind))


def test_advice_metrics_and_means_take_linear_work():
    assert_linear(lambda run: average_runs([add_metrics(add_advice(run, Plan()), EventRequest())] * 2))


def test_a_note_for_each_region_takes_linear_work():
    def noted(number):
        notes = tuple(Note("not-patched", f"fn{each}: no room.", f"fn{each}") for each in range(number))
        return many(number)._replace(notes=notes)

    assert_linear(choose_findings, noted)


def test_fitting_the_screen_chooses_the_findings_once(monkeypatch):
    calls = []
    monkeypatch.setattr(report, "choose_findings", lambda run: calls.append(run) or choose_findings(run))
    assert "Left out" in render(many(MANY), Style(), None, None) and len(calls) == 1
