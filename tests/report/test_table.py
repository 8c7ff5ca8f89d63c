"""The table, as text at a fixed width."""

import re
import textwrap

import pytest
from rich.cells import cell_len

from hwmon.analysis.baseline import compare
from hwmon.analysis.merging.intervals import Interval
from hwmon.analysis.merging.runs import average_runs
from hwmon.report.style import Style
from hwmon.report.terminal.table import render as render_table
from hwmon.report.terminal.table import render_live
from hwmon.result import (
    NOT_COUNTED,
    Bucket,
    Count,
    Event,
    Exit,
    Hotspot,
    Note,
    PerCall,
    Profile,
    Site,
    SlowCall,
    Status,
    ThreadProfile,
    WallPerCall,
)
from tests.report.samples import FAULTS, region, result, socket, thread


def table(outcome, comparison=None, **style):
    return render_table(outcome, Style(**{"width": 80, **style}), comparison)


def rows(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def test_threads_by_events():
    sites = (Site("work", "/bin/prog", "function"), Site("work._omp_fn.0", "/bin/prog", "openmp"))
    outcome = result(region([None, 1000, 3000])._replace(sites=sites), notes=(Note("x", "Mind this."),))
    assert table(outcome) == textwrap.dedent("""
        ./prog 512 · exit 0 · 81.2 ms elapsed

        work · work, work._omp_fn.0 (openmp) in prog · ptrace engine
        2.00 µs summed over 2 threads
        thread      calls  page-faults  share of page-faults
        ────────────────────────────────────────────────────
        100 worker      0    never ran
        101 worker      1        1,000   25.0% ████
        102 worker      1        3,000   75.0% ████████████
        ────────────────────────────────────────────────────
        total           2        4,000

        note: Mind this.
        """)


@pytest.mark.parametrize(
    ("count", "cell", "legend"),
    [
        (Count(5, Status.APPROXIMATE), "~5", "~ approximate"),
        (Count(5, Status.SCALED, 0.999), "≈5 (99%)", "≈ scaled"),
        (Count(5, Status.PARTIAL), "≥5", "≥ partial"),
        (NOT_COUNTED, "not counted", ""),
    ],
)
def test_a_count_that_is_not_exact_says_so(count, cell, legend):
    text = table(result(region([count])))
    assert ["total", "1", cell] in rows(text)
    assert legend in text


@pytest.mark.parametrize("width", [10, 40, 80, 200])
def test_counts_are_never_shortened(width):
    counts = [{f"event-{n}": 2**64 - 1000 * row - n for n in range(12)} for row in (1, 2)]
    text = table(result(region(counts, "x" * 300)), width=width)
    assert all(f"{value:,}" in text for row in counts for value in row.values())
    grid = [line for line in text.splitlines() if "xxx" not in line]
    assert max(map(cell_len, grid)) <= max(width, 60)


@pytest.mark.parametrize(
    ("numbers", "whole", "fraction"),
    [("us", "1,234,567", "1,234.50"), ("eu", "1.234.567", "1.234,50"), ("hex", "0x12d687", "1234.50")],
)
def test_number_formats(numbers, whole, fraction):
    text = table(result(region([{"a": 1234567, "joules": 1234.5}])), numbers=numbers)
    assert ["total", "1", whole, fraction] in rows(text)


def test_thousands_of_threads_fold_and_still_add_up():
    lines = rows(table(result(region([*range(1, 20_001), *[None] * 50]))))
    counted = [line for line in lines if re.search("worker|other threads", line[0])]
    assert len(lines) < 40
    assert counted[0][:3] == ["20099 worker", "1", "20,000"]
    assert sum(int(line[2].replace(",", "")) for line in counted) == 20_000 * 20_001 // 2
    assert ["50 idle threads", "0", "never ran"] in lines
    assert ["per thread: median", "10,000"] in lines


@pytest.mark.parametrize("height", [14, 20, 50])
def test_the_live_view_keeps_the_busiest_thread_and_the_total_in_sight(height):
    lines = rows(render_live(result(region(range(1, 101))), Style(), Interval(0, 10**9), height))
    assert len(lines) <= height
    assert (lines[0], lines[3][0]) == (["0.000 s to 1.000 s", "work"], "199 worker")
    assert ["total", "100", "5,050"] in lines


def test_many_regions_are_ranked():
    regions = [region([None], "unused"), *(region([n], f"f{n}") for n in range(1, 50))]
    text = table(result(*regions))
    ranking = [line[0] for line in rows(text) if re.fullmatch(r"f\d+", line[0])]
    assert ranking == [f"f{n}" for n in range(49, 9, -1)]
    assert "unused: never ran." in text and "9 smaller regions" in text


def test_a_glob_that_mostly_never_ran_stays_short():
    lines = rows(table(result(*(region([None], f"unused{n}") for n in range(200)), region([5]))))
    assert ["unused0, unused1, unused2 and 197 more: never ran."] in lines
    assert len(lines) < 20


def test_shared_counts_stand_in_their_own_rows():
    lines = rows(table(result(region([7], shared=[socket(0, 30), socket(1, 12)]))))
    assert lines[-5:] == [
        ["100 worker", "1", "7"],
        ["socket 0", "30"],
        ["socket 1", "12"],
        lines[-2],
        lines[-1],
    ]
    assert lines[-1] == ["total", "1", "7", "42"]


def test_what_is_known_about_the_total_stands_under_it():
    one = region([thread(1, 900, calls=3, metrics={"ipc": 1.5}), thread(2, 100)], overhead={FAULTS: 0.25})
    total = one.total._replace(
        counts={FAULTS: Count(1000, per_call=PerCall(1, 20, 300, 700))},
        metrics={"ipc": 2.0, "page-faults-imbalance": 1.8},
    )
    lines = rows(table(result(one._replace(total=total)), width=120, show_time=True))
    assert ["total", "4", "1,000", "4.00 µs", "2.00"] in lines
    assert ["per call: p99", "300"] in lines
    assert ["trigger cost per call", "0.250"] in lines
    assert ["imbalance (max/mean)", "1.80"] in lines


def test_spread_and_baseline():
    mean = average_runs([result(region([value])) for value in (190, 200, 210)])
    text = table(mean, compare(mean, result(region([100])), [(FAULTS, 5)]))
    assert "mean of 3 runs" in text
    assert ["per run: stddev", "±5.0%"] in rows(text)
    assert ["work", FAULTS, "100", "200", "+100.0%", "±49.7%", "higher"] in rows(text)
    assert "failed: page-faults in work rose by 100.00%" in text


def test_profile_for_all_threads_and_for_each():
    hot, cold = Hotspot("hot", "/bin/prog", 70), Hotspot("cold", "/lib/libc.so.6", 30, 0x1F0)
    threads = (ThreadProfile(1, 1, "a", 70, (hot,)), ThreadProfile(1, 2, "b", 30, (cold,)))
    text = table(result(region([1]), profile=Profile("cpu-clock", 1000, 100, 4, (hot, cold), threads)))
    assert "100 samples, one every 1,000 · 4 lost" in text
    assert [line[:3] + line[3].split()[:1] for line in rows(text) if line[0] in ("hot", "0x1f0 cold")] == [
        ["hot", "prog", "70", "100.0%"],
        ["0x1f0 cold", "libc.so.6", "30", "100.0%"],
        ["hot", "prog", "70", "70.0%"],
        ["0x1f0 cold", "libc.so.6", "30", "30.0%"],
    ]


def test_a_thread_with_a_stray_sample_gets_no_profile_of_its_own():
    threads = tuple(ThreadProfile(1, n, "t", n, (Hotspot("f", "/bin/prog", n),)) for n in (1, 499, 500))
    profile = Profile("task-clock", 1000, 1000, 0, (Hotspot("f", "/bin/prog", 1000),), threads)
    text = table(result(region([1]), profile=profile)._replace(events=(Event("task-clock", "ns"),)))
    assert re.findall(r"^(\d+) t ·", text, re.MULTILINE) == ["500", "499"]
    assert "1 quiet thread" in text
    assert "one every 1.00 µs" in text


def test_the_heading_has_source_names():
    sites = (Site("_ZN4Grid5relaxEi", "/prog", "function"), Site("_ZN4Grid5relaxEi.isra.0", "/prog", "clone"))
    text = table(result(region([1], "relax")._replace(sites=sites)))
    assert "relax · Grid::relax, Grid::relax (clone) in prog" in text


def test_per_call_figures_are_no_surer_than_their_total():
    one = region([1, 2])
    unsure = Count(3, Status.APPROXIMATE, per_call=PerCall(1, 1, 2, 2))
    text = table(result(one._replace(total=one.total._replace(counts={FAULTS: unsure}))))
    assert ["per call: max", "~2"] in rows(text)


def test_a_ranking_of_saved_totals_claims_no_wall_time():
    lines = rows(table(result(*(region([7], f"f{n}")._replace(threads=()) for n in range(5)))))
    assert lines[3][:4] == ["region", "calls", "all threads", FAULTS]
    assert lines[5][:4] == ["f0", "1", "1.00 µs", "7"]


@pytest.mark.parametrize(
    ("exit", "words"),
    [(None, "still running"), (Exit(None, 11), "killed by SIGSEGV"), (Exit(3, None), "exit 3")],
)
def test_the_title_says_how_the_target_ended(exit, words):
    assert words in table(result(region([1]), exit=exit))


def test_names_stay_text():
    name = "[red]\x1b[2J\n:smile:"
    text = table(
        result(region([thread(1, 1, comm=name)], name), command=(name,), notes=(Note("x", "[b]\a"),))
    )
    assert text.count(r"[red]\x1b[2J\n:smile:") == 3
    assert r"[b]\x07" in text
    assert "\x1b" not in text


def test_a_maximum_that_hwmon_caused_has_a_mark():
    work = region([thread(1, 5, calls=200)])
    total = work.total._replace(
        wall_per_call=WallPerCall(1000, 1000, 2000, 9000, 9000),
        wall_histogram=(Bucket(1000, 2048, 199), Bucket(8192, 9216, 1)),
        slowest_calls=(SlowCall(0, 0.0, 9000, 1, 1, "worker", {}, held_ns=6000),),
    )
    text = render_table(result(work._replace(total=total)), Style())
    assert "p99 2.00 µs · max ~9.00 µs" in text and "~ approximate" in text
