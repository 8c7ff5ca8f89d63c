"""The plugin, in projects of its own, as their developers run it."""

import subprocess
import sys
import textwrap

import pytest

from tests.support import DEADLINE


@pytest.fixture
def project(build, tmp_path):
    """project(code) runs pytest on that code, which has `library` and `WORKERS`, and returns its output."""
    library, workers = build("api/fill.c", "-O2", "-shared", "-fPIC"), build("workers.c")

    def project(code, *options):
        start = (
            f"import ctypes, pytest\nWORKERS = {str(workers)!r}\nlibrary = ctypes.CDLL({str(library)!r})\n"
        )
        (tmp_path / "test_it.py").write_text(start + textwrap.dedent(code))
        command = [sys.executable, "-m", "pytest", "-rA", "--strict-markers", "-W", "error", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=2.5 * DEADLINE)
        print(done.stdout, done.stderr)
        return done.stdout

    return project


def outcomes(output):
    lines = (
        line.split() for line in output.splitlines() if line.startswith(("PASSED ", "FAILED ", "ERROR "))
    )
    return {words[1].partition("::")[2]: words[0] for words in lines}


def test_a_project_that_does_not_use_it_loads_nothing(project):
    output = project("""
        def test_it():
            import sys
            loaded = {name for name in sys.modules if name.startswith(("hwmon", "cffi", "_cffi"))}
            assert loaded == {"hwmon", "hwmon._version", "hwmon.errors", "hwmon.pytest_plugin"}
    """)
    assert outcomes(output) == {"test_it": "PASSED"}


def test_a_command(project):
    output = project("""
        @pytest.mark.parametrize("most", [999, 1000])
        def test_it(hwmon_budget, most):
            result = hwmon_budget.run([WORKERS], f"page-faults={most}", functions="work")
            assert result.regions[0].total.calls == 4
    """)
    assert outcomes(output) == {"test_it[999]": "FAILED", "test_it[1000]": "PASSED"}
    assert "page-faults in work is 1,000, 0.10% above the budget of 999." in output
    assert "worker-4" in output and "hwmon/" not in output  # The table, and no traceback.


def test_a_function_that_the_test_calls(project):
    output = project("""
        @pytest.fixture
        def warm():
            library.fill(500)

        @pytest.mark.parametrize("pages", [100, 101])
        @pytest.mark.hwmon_budget("page-faults=100", "calls=1", functions="fill")
        def test_marked(warm, pages):
            library.fill(pages)

        def test_block(warm, hwmon_budget):
            with hwmon_budget.watch("page-faults/call=30", functions="fill") as watching:
                library.fill(20)
                library.fill(40)
            library.fill(500)
            assert watching.result.regions[0].total.counts["page-faults"].value == 60
    """)
    expected = {"test_marked[100]": "PASSED", "test_marked[101]": "FAILED", "test_block": "PASSED"}
    assert outcomes(output) == expected
    assert "page-faults in fill is 101, 1.0% above the budget of 100." in output


def test_nothing_passes_unmeasured(project):
    output = project("""
        @pytest.mark.hwmon_budget("page-faults=9", functions="unused")
        def test_never_called(): pass

        @pytest.mark.hwmon_budget("page-faults=9", functions="nothing_like_*")
        def test_no_match(): pass

        @pytest.mark.hwmon_budget("page-faults=9")
        def test_no_function(): pass

        @pytest.mark.hwmon_budget("page-faults=1M", functions="fill")
        def test_own_failure():
            library.fill(1)
            assert "own" == "failure"

        def test_failed_command(hwmon_budget):
            hwmon_budget.run(["false"], "page-faults=1M")

        @pytest.mark.parametrize("budgets", [[], ["wall=2"], ["page-fautls=2"]], ids=["none", "unit", "typo"])
        def test_bad(hwmon_budget, budgets):
            hwmon_budget.run(["touch", "started"], *budgets)

        def test_none_has_started():
            import os
            assert not os.path.exists("started")
    """)
    found = outcomes(output)
    assert found.pop("test_none_has_started") == "PASSED" and list(found.values()) == ["FAILED"] * 8
    causes = ("in unused cannot be checked: it never ran", "needs functions=", "assert 'own' == 'failure'")
    causes += ("the command failed", "no budget was given", "give its unit", "names page-fautls")
    assert [cause for cause in causes if cause not in output] == []


def test_simulated_marker_reruns_only_its_test_with_the_users_options(valgrind, project, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--pages', type=int)"
    )
    output = project(
        """
        def test_other():
            library.fill(9)

        @pytest.mark.hwmon_budget("calls=1", "instructions=3k", functions="fill", simulate=True)
        def test_it(pytestconfig):
            library.fill(pytestconfig.getoption("pages"))
        """,
        "--pages=2000",
        "--numprocesses=1",
        "--junitxml=results.xml",
    )
    assert outcomes(output) == {"test_other": "PASSED", "test_it": "FAILED"}
    assert "above the budget of 3,000" in output and "calls in fill" not in output
