"""A sweep in the terminal: its shares, its slowdowns and its marks."""

import re

from hwmon.report.formats import render_several
from hwmon.report.style import Style
from hwmon.result import Exit, Status, WallSplit
from tests.report.samples import MS, parallel, region, result, thread


def table(*regions, **of_last):
    steps = [result(each, label=f"THREADS={2**n}", added_ns=80 * MS) for n, each in enumerate(regions)]
    steps[-1] = steps[-1]._replace(**of_last)
    return render_several(steps, Style(width=200), [None] * len(steps))


def rows(text):
    """By header. Figures end where their header does."""
    header = next(line for line in text.splitlines() if "speed-up  " in line)
    ends = {match[0]: match.end() for match in re.finditer(r"\S+( \S+)*", header)}
    lines = [line for line in text.splitlines() if re.match(r"(! )?THREADS=", line)]
    return [{name: line.ljust(end)[:end].rsplit("  ")[-1] for name, end in ends.items()} for line in lines]


def team(*times):
    """Each thread has its wall time, work, waiting and time held by hwmon, in ms."""
    threads = []
    for wall, work, wait, held in ([ms * MS for ms in each] for each in times):
        split = WallSplit(cpu=work, condition=wait, hwmon=held, runnable=wall - work - wait - held)
        row = thread(len(threads), 1, work_ns=work, wait_ns=wait, held_ns=held, wall_split=split)
        threads.append(row._replace(wall_ns=wall))
    return region(threads, active_ns=max(each.wall_ns for each in threads))


def test_a_rows_shares_have_one_base_and_hwmons_part_is_its_own():
    text = table(team((100, 100, 0, 0)), team((100, 10, 40, 30), (100, 10, 20, 0)))
    shares = [[row[name] for name in ("work", "waiting", "off CPU", "hwmon")] for row in rows(text)]
    assert shares == [["100%", "0%", "0%", "0%"], ["10%", "30%", "45%", "15%"]]
    assert "add up to 100%: work, waiting, off CPU, hwmon." in text


def test_shares_are_approximate_where_a_closing_barrier_may_hide_time_off_the_cpu():
    _, row = rows(table(parallel([80]), parallel([60, 20], off=20)))
    assert (row["work"], row["waiting"], row["off CPU"]) == ("~57%", "~29%", "~14%")


def test_a_slowdown_is_given_in_words():
    text = table(parallel([80]), parallel([40] * 2), parallel([160] * 4))
    assert [row["speed-up"] for row in rows(text)] == ["1.00", "2.00", "2.00x slower"]
    assert "work · slows down past THREADS=2" in text and "stops scaling" not in text


def test_what_is_drawn_from_a_time_of_hwmons_has_its_mark():
    ours = parallel([40] * 2, mostly_overhead=True)
    text = table(parallel([80]), ours._replace(total=ours.total._replace(wall_status=Status.APPROXIMATE)))
    _, row = rows(text)
    figures = [row[name] for name in ("wall", "speed-up", "efficiency", "work imbalance")]
    assert figures == ["~40.0 ms", "~2.00", "~100%", "~1.00"]
    assert "! THREADS=2" in text and "! THREADS=1" not in text
    assert "~ approximate" in text and "! mostly hwmon's own cost" in text


def test_a_blank_is_explained_only_where_there_is_one():
    steps = parallel([80]), parallel([40] * 2)
    assert "is blank" not in table(*steps)
    assert 'Where "speed-up" is blank, that run or the first one failed' in table(*steps, exit=Exit(1, None))
