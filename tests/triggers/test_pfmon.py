"""The --trigger-code-* and --trigger-data-* options keep pfmon's meaning."""

import pytest

from tests.support import each_way_of_counting, run_hwmon, total, values

PFMON_LINE = [
    *("-uk", "--verb", "--follow-pthread", "--trigger-code-start=producto", "--trigger-code-stop=producto"),
    *("--trigger-code-follow", "-epage-faults,task-clock"),
]
KEPT, INLINED = "-DLINKAGE=KEEP", "-DLINKAGE=INLINE"
SPAN = "--trigger-code-start", "begin", "--trigger-code-stop", "end"


@pytest.fixture
def calls(measure, build):
    return lambda *options: measure(*options, build("triggers/calls.c"))


@pytest.fixture(params=["ptrace", "software"])
def stopping(request):
    return "--engine", request.param


@pytest.mark.parametrize(
    ("options", "pages"),
    [
        ([], [50]),
        (["--trigger-code-repeat"], [60]),
        (["--trigger-code-follow"], [50, 50]),
        (["--trigger-code-repeat", "--trigger-code-follow"], [60, 60]),
    ],
)
@each_way_of_counting
def test_same_function_means_until_it_returns(calls, engine, options, pages):
    run = calls("--trigger-code-start=work", "--trigger-code-stop=work", "--engine", engine, *options)
    assert (run.region["name"], values(run.region)) == ("work", pages)


@pytest.mark.parametrize(
    ("options", "pages"), [([], [30]), (["--trigger-code-repeat", "--trigger-code-follow"], [60, 60])]
)
@pytest.mark.parametrize("engine", ["ptrace", "software", "patch"])
def test_from_one_function_to_another(calls, engine, options, pages):
    assert values(calls(*SPAN, "--engine", engine, *options).region) == pages


def test_the_ring_declines_a_span(calls):
    run = calls(*SPAN, "--engine", "ring")
    assert run.status == 125 and "does not end by returning" in run.stderr


def test_start_alone_and_stop_alone_make_the_whole(calls, stopping):
    before = calls("--trigger-code-stop", "begin", "--trigger-code-follow", *stopping).region
    after = calls("--trigger-code-start", "begin", "--trigger-code-follow", *stopping).region
    assert 95 < values(before)[1] < 95 + 20  # Its stack is paged in too.
    assert 260 <= values(after)[1] < 260 + 5
    assert values(before)[0] > values(before)[1] + 30  # The first task has the loader's work.


def test_stop_that_is_never_reached(calls):
    run = calls("--trigger-code-start", "begin", "--trigger-code-stop", "never")
    assert run.status == 0 and total(run.region)[1] >= 260
    assert "stop-not-reached" in run.codes


@pytest.mark.parametrize(
    ("options", "pages"),
    [
        ([], [30]),
        (["--trigger-data-wo"], [30]),
        (["--trigger-data-ro"], [120]),
        (["--trigger-data-wo", "--trigger-data-repeat", "--trigger-data-follow"], [60, 60]),
    ],
)
def test_data_triggers(calls, options, pages):
    run = calls("--trigger-data-start", "flag", "--trigger-data-stop", "other_flag", *options)
    assert (run.status, values(run.region)) == (0, pages)
    assert [site["kind"] for site in run.region["sites"]] == ["data", "data"]


def test_one_variable_for_both_ends_takes_turns(calls):
    run = calls("--trigger-data-start", "flag", "--trigger-data-stop", "flag", "--trigger-data-repeat")
    assert total(run.region) == (2, 20, "counted")


def shares(region):
    """The OpenMP runtime may add a fault or two of its own, and so may kernel-level counting."""
    return sorted(pages // 10 * 10 for pages in values(region))


def test_pfmon_line_gives_each_worker_its_share_of_one_call(measure, build):
    run = measure(*PFMON_LINE, build("triggers/producto.c", "-O2", "-fopenmp", KEPT))
    assert (run.status, shares(run.region)) == (0, [110, 210, 310, 410])


def test_function_option_counts_both_calls(measure, build):
    run = measure("-f", "producto", build("triggers/producto.c", "-O2", "-fopenmp", KEPT))
    assert shares(run.region) == [220, 420, 620, 820]
    assert ("openmp-spin" in run.codes) == (run.region["total"]["work_ns"] is None)


def test_pfmon_line_explains_an_inlined_function(build):
    run = run_hwmon(*PFMON_LINE, "--format=pfmon", build("triggers/producto.c", "-O3", "-fopenmp", INLINED))
    counts = [line.split()[0] for line in run.stdout.splitlines() if "page-faults" in line]
    assert counts and "0" not in counts
    assert "inlined" in run.stderr and "_omp_fn" in run.stderr


def test_first_threads_quarter_is_not_passed_off_as_the_whole(measure, build):
    options = "--trigger-code-start=producto", "--trigger-code-stop=producto"
    run = measure(*options, build("triggers/producto.c", "-O2", "-fopenmp", KEPT))
    assert total(run.region)[2] == "partial"
    assert "--trigger-code-follow" in run.note("first-task-only")
