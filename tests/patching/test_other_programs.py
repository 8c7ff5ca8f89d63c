"""Programs that nobody here wrote work as before, with hundreds of their functions patched."""

import os
import sys

import pytest

from tests.support import need, need_program, total

PATCH = "--engine", "patch", "-e", "page-faults"
SUITES = "test_generators test_exceptions test_dict test_json test_struct test_threading_local"


@pytest.mark.stress
@pytest.mark.timeout(900)
def test_python_passes_its_own_tests_with_1000_functions_patched(measure, scratch, monkeypatch):
    monkeypatch.setattr("tests.support.DEADLINE", 800)
    need(os.path.exists("/usr/lib/python3.11/test/test_dict.py"), "libpython3.11-testsuite is not installed")
    suites = (
        SUITES.split() if os.environ.get("HWMON_TEST_ALL_OF_CPYTHON") else ["test_generators", "test_struct"]
    )
    python = need_program("/usr/bin/python3")
    run = measure(*PATCH, "-f", "Py*,_Py*", python, "-m", "test", *suites, cwd=scratch)
    assert "Tests result: SUCCESS" in run.stdout, run.stdout + run.stderr
    patched = [region for region in run.report["regions"] if region["engine"] == "patch"]
    assert len(patched) >= 1000 and sum(total(region)[0] for region in patched) > 100_000


@pytest.mark.stress
def test_calls_in_a_library_that_numpy_loads(measure):
    pytest.importorskip("numpy")
    script = (
        "import numpy; g = numpy.random.default_rng(1); print(sum(g.standard_normal() for _ in range(777)))"
    )
    run = measure(*PATCH, "-f", "random_standard_normal", sys.executable, "-c", script)
    assert run.status == 0 and total(run.region)[::2] == (777, "counted")
