"""hwmon.load, the records of a result, and its display in a notebook."""

import gc
import pickle
from collections import Counter

import pytest
from IPython.core.formatters import DisplayFormatter

import hwmon
from hwmon.analysis.balance import without_threads
from hwmon.report.records import WALL_PARTS
from tests.report.pages import browser, show  # noqa: F401
from tests.report.samples import FAULTS, region, render_json, result, socket, thread
from tests.support import wait_until


@pytest.fixture
def saved(tmp_path):
    def saved(name, *results):
        (tmp_path / name).write_text("".join(map(render_json, results)))
        return tmp_path / name

    return saved


def by_rank(records, event):
    """Other tests look at this process's libraries, so only the manual's example loads pandas."""
    return sum((Counter({row["rank"]: row[event] or 0}) for row in records), Counter())


def test_load_gives_what_the_command_saved(measure, workers, scratch):
    run = measure(*workers)
    loaded = hwmon.load(scratch / "report0.json")
    assert isinstance(loaded, hwmon.Result) and loaded.elapsed_ns == run.report["elapsed_ns"]
    assert [row[FAULTS] for row in loaded.records()] == [None, 100, 200, 300, 400]
    assert pickle.loads(pickle.dumps(loaded)).records() == loaded.records()


def test_ranks_are_merged_however_their_files_are_given(saved, tmp_path):
    paths = [saved(f"job[{rank}].json", result(region([10 + rank, 5]), rank=rank)) for rank in (0, 1)]
    for given in (paths, [paths], [tmp_path.glob("*.json")], [f"{tmp_path}/job*.json"]):
        assert by_rank(hwmon.load(*given).records(" Threads "), FAULTS) == {0: 15, 1: 16}
    assert {row["rank"] for row in hwmon.load(paths[1]).records()} == {1}


def test_a_label_chooses_among_the_results_of_a_sweep(saved):
    path = saved("sweep.json", *(result(region([n]), label=f"N={n}") for n in (1, 2)))
    assert hwmon.load(path, label="N=2").records()[0][FAULTS] == 2
    for label in (None, "N=3"):
        with pytest.raises(hwmon.HwmonError, match="'N=1', 'N=2'"):
            hwmon.load(path, label=label)


def test_refusals_name_the_cause(saved, tmp_path):
    with pytest.raises(hwmon.HwmonError, match="got no file"):
        hwmon.load([])
    with pytest.raises(hwmon.HwmonError, match=r"gone\*.json: No such file"):
        hwmon.load(tmp_path / "gone*.json")
    with pytest.raises(hwmon.HwmonError, match="Choose from threads, tree, profile"):
        hwmon.load(saved("a", result(region([1])))).records("rows")


def test_load_leaves_the_collector_as_it_was(saved):
    gc.disable()
    try:
        hwmon.load(saved("a", result(region([1]))))
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_thread_that_never_ran_has_no_figures():
    idle, busy = hwmon.Result(*result(region([None, 7]))).records()
    assert idle.keys() == busy.keys()
    assert [idle[key] for key in ("calls", "wall_ns", FAULTS)] == [0, None, None]
    assert (idle["wall_status"], idle[f"{FAULTS}_status"]) == ("not-counted", "not-counted")
    assert [busy[key] for key in ("calls", "wall_ns", FAULTS, "wall_status")] == [1, 1000, 7, "counted"]


@pytest.mark.parametrize("keeps_threads", [True, False])
def test_records_add_up_to_the_total(saved, keeps_threads):
    def rank(number):
        whole = result(region([1, 2], shared=[socket(number, 50)]), rank=number)
        return saved(f"{number}.json", whole if keeps_threads else without_threads(whole))

    for paths in ([rank(0)], [rank(0), rank(1)]):
        records = hwmon.load(paths).records()
        assert by_rank(records, "l3-misses").total() == 50 * len(paths)
        assert by_rank(records, FAULTS) == dict.fromkeys(range(len(paths)), 3)


def test_a_metric_cannot_take_the_place_of_a_column():
    (row,) = hwmon.Result(*result(region([thread(5, 1, metrics={"tid": 0.5})]))).records()
    assert (row["tid"], row["tid_metric"]) == (5, 0.5)


def test_records_of_a_real_tree(build):
    measured = hwmon.run([build("workers.c")], events=FAULTS, functions=["worker", "work"], engine="software")
    outer, inner = measured.records("tree")
    assert [inner[key] for key in ("path", "caller", "depth", "calls")] == ["worker;work", "worker", 1, 4]
    assert inner[FAULTS] == 1000 == outer[FAULTS] - outer[f"{FAULTS}_self"]
    assert sum(inner[part] for part in WALL_PARTS) == inner["wall_ns"]
    assert measured.records("profile") == []


def test_a_notebook_shows_the_page_and_a_console_the_table(show):  # noqa: F811
    name = '"></iframe><b id=escaped>&amp;'
    shown, _ = DisplayFormatter().format(hwmon.Result(*result(region([1234], name), region([5], "other"))))
    assert "1,234" in shown["text/plain"] and "Result(" not in shown["text/plain"]
    notebook = show(f'<!DOCTYPE html><link rel="icon" href="data:,"><h1>Notebook</h1>{shown["text/html"]}')
    assert notebook.texts("h1") == ["Notebook"] and not notebook.all("#escaped")
    notebook.browser.switch_to.frame(0)
    try:
        wait_until(lambda: notebook.texts("h1") == ["./prog 512"], "the frame has loaded")
        notebook.wait()
        assert name in notebook.texts("#totals")[0] and not notebook.all("#escaped")
        assert "1,234" in notebook.texts("#detail")[0]  # Scripts draw the threads.
    finally:
        notebook.browser.switch_to.default_content()
