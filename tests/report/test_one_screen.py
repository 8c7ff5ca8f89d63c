"""The report fits one screen, with the answer first and at most three findings."""

import os
import re

import pytest
from rich.cells import cell_len

from hwmon.result import Count, Event, Node, Note, PerCall, Status
from tests.report.samples import FAULTS, MS, parallel, region, result, thread
from tests.report.test_table import rows, table
from tests.support import run_hwmon

CLOCK = Event("task-clock", "ns")


def timed(*regions, **fields):
    return result(*regions, **fields)._replace(events=(CLOCK,))


def crowded(regions, threads):
    """Long names, the default events of a machine with counters, and notes of many kinds on each region."""
    names = [f"Simulation::CalcHourglassControlForElems{n}" for n in range(regions)]
    more = {
        "cycles": Count(10**11),
        "instructions": Count(10**11),
        FAULTS: Count(123_456, Status.APPROXIMATE),
    }

    def with_more(row):
        counts = {name: count._replace(self=count.value) for name, count in (more | row.counts).items()}
        return row._replace(counts=counts, metrics=row.metrics | {"ipc": 1.5})

    loops = [parallel(range(1, threads + 1), name) for name in names]
    loops = [r._replace(threads=tuple(map(with_more, r.threads)), total=with_more(r.total)) for r in loops]
    tree = [
        Node(tuple(names[n - n % 5 : n + 1]), loop.total.calls, loop.total.wall_ns, loop.total.counts)
        for n, loop in enumerate(loops)
    ]
    notes = [
        Note(f"kind-{kind}", f"{name} {'has a caveat ' * 12}", name) for kind in range(8) for name in names
    ]
    events = (*map(Event, more), CLOCK)
    return result(*loops, tree=tuple(tree), notes=tuple(notes), slowdown_percent=3.0)._replace(events=events)


@pytest.mark.parametrize("threads", [4, 128])
@pytest.mark.parametrize(("regions", "most"), [(5, 45), (30, 70)])
def test_nested_regions_fit(regions, most, threads):
    text = table(crowded(regions, threads), width=100)
    assert len(text.splitlines()) <= most and max(map(cell_len, text.splitlines())) <= 100
    assert text.count("note: ") == 3
    tree = text.partition("Call tree")[2].partition("\n\n")[0]
    assert all(f"Elems{n} " in tree for n in range(regions))
    assert "█ work" in text


def test_verbose_leaves_nothing_out():
    text = table(crowded(5, 70), verbose=True)
    assert len(re.findall(r"note: \S+ has a caveat", text)) == 8 * 5
    assert text.count("169 worker") >= 5 and "--verbose" not in text


def test_a_routine_note_waits_for_verbose():
    outcome = result(region([1]), notes=(Note("function-found", "work was found as work(int)."),))
    assert "found as" not in table(outcome) and "found as" in table(outcome, verbose=True)


def test_each_thread_has_a_bar_of_work_waiting_and_time_off_the_cpu():
    lines = rows(table(timed(parallel([4, 13])), width=100))
    assert ["wall time 13.0 ms · 26.0 ms summed over 2 threads"] in lines
    assert ["100 worker", "1", "4.00 ms", "4.00 ms", "9.00 ms", "█" * 8 + "▒" * 18] in lines
    assert ["total", "1", "17.0 ms", "17.0 ms", "9.00 ms"] in lines
    assert ["imbalance (max/mean)", "1.53"] in lines
    assert "█" * 13 + "·" * 13 in table(timed(parallel([5], off=5)), width=100)


def test_workers_shares_of_a_call_give_no_statistics_per_call():
    def per_call_rows(invocations):
        loop = parallel([1, 2, 3])
        counts = {CLOCK.name: Count(6 * MS, per_call=PerCall(MS, 2 * MS, 3 * MS, 3 * MS))}
        metrics = {"task-clock/call": 2 * MS, "task-clock/invocation": 6 * MS / invocations}
        total = loop.total._replace(invocations=invocations, counts=counts, metrics=metrics)
        return [row for row in rows(table(timed(loop._replace(total=total)))) if "per call" in row[0]]

    assert per_call_rows(1) == []
    assert per_call_rows(2) == [["per call: mean", "3.00 ms"]]


def test_helper_threads_that_never_ran_share_a_row():
    assert ["3 idle threads", "0", "never ran"] in rows(table(result(region([5, None, None, None]))))


def test_a_time_keeps_its_mark_and_number_format():
    outcome = timed(region([thread(1, {CLOCK.name: Count(1_234_567_890, Status.PARTIAL)})]))
    assert ["total", "1", "≥1,23 s"] in rows(table(outcome, numbers="eu"))


@pytest.mark.parametrize(("regions", "most"), [(5, 45), (30, 70)])
def test_a_real_openmp_program_fits(build, scratch, regions, most):
    loop = '_Pragma("omp parallel for") for (int i = 0; i < 4000; i++) data[i] += i;'
    functions = (
        f"__attribute__((noinline)) void level{n}(void) {{ {loop} {f'level{n - 1}();' * bool(n % 5)} }}"
        for n in range(regions)
    )
    calls = "".join(f"level{n}();" for n in range(4, regions, 5))
    source = scratch / f"levels{regions}.c"
    source.write_text(f"double data[4000]; {''.join(functions)} int main(void) {{ {calls} }}")
    environment = os.environ | {"COLUMNS": "100", "OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
    run = run_hwmon("-f", "level*", build(source, "-O2", "-g", "-fopenmp"), env=environment)
    assert "Call tree" in run.stderr and len(run.stderr.splitlines()) <= most, run.stderr
