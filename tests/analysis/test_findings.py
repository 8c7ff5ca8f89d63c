"""Which findings come first, and how notes fold."""

from hwmon.analysis.findings.choice import choose_findings
from hwmon.result import NEVER_FIRED, Note
from tests.report.samples import MS, parallel, region, result, thread


def codes(findings):
    return [finding.code for finding in findings]


def test_at_most_three_come_first_and_no_note_is_lost():
    kinds = ("function-found", "openmp-spin", "records-lost", "a-later-release's", NEVER_FIRED)
    notes = tuple(Note(code, "Text.") for code in kinds)
    first, rest = choose_findings(result(region([1]), notes=notes))
    assert codes(first) == [NEVER_FIRED, "records-lost", "a-later-release's"]
    assert codes(rest) == ["openmp-spin", "function-found"]
    assert {note for finding in (*first, *rest) for note in finding.notes} == set(notes)


def test_a_routine_note_never_comes_first():
    assert choose_findings(result(region([1]), notes=(Note("function-found", "Text."),))).first == ()


def test_the_costliest_region_speaks_for_notes_of_one_kind():
    regions = [region([thread(1, 1, calls=n)], f"f{n}") for n in range(1, 13)]
    notes = tuple(Note("inlined", f"f{n} is inlined.", f"f{n}") for n in range(1, 13))
    (finding,) = choose_findings(result(*regions, notes=notes)).first
    assert finding.message == "f12 is inlined. (11 more like this, for f11, f10, f9 and 8 more)"


def test_each_missing_name_keeps_its_own_cause():
    notes = (Note(NEVER_FIRED, "a is not there."), Note(NEVER_FIRED, "b is a variable."))
    (finding,) = choose_findings(result(region([1]), notes=notes)).first
    assert finding.message.splitlines() == [note.message for note in notes]


def test_imbalance_is_laid_to_the_callee_and_says_what_balance_would_save():
    (finding,) = choose_findings(result(parallel([3, 11], "outer"), parallel([2, 10], "loop"))).first
    assert finding.message.startswith("loop is out of balance: the others wait for thread 101 (worker),")
    assert "works 1.67 times the mean" in finding.message
    assert "save about 4.00 ms of 81.2 ms" in finding.message


def test_no_alarm_for_balance_for_a_trifle_or_for_hwmons_own_cost():
    for harmless in (parallel([10, 11]), parallel([0.2, 1]), parallel([2, 10], mostly_overhead=True)):
        assert choose_findings(result(harmless)).first == ()


def test_the_saving_leaves_out_hwmons_set_up_stops_and_probes():
    loop = parallel([2, 10], "loop", off=2, overhead_ns=7 * MS)
    loop = loop._replace(total=loop.total._replace(held_ns=4 * MS))
    (finding,) = choose_findings(result(loop, added_ns=60 * MS, setup_ns=55 * MS)).first
    assert "save about 3.00 ms of 21.2 ms" in finding.message
