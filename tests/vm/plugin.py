"""What pytest does differently in the guest, which is slow and has no compiler."""

import functools
import subprocess
from pathlib import Path

import pytest

from tests import support
from tests.vm import forking, messages

_COMPILERS = ("gcc", "g++")


@functools.cache
def _compile_on_host(directory, source, flags, compiler):
    if compiler not in _COMPILERS:
        pytest.skip(f"the host has no {compiler} for the guest")
    if not source.is_relative_to(support.PROGRAMS) or str(directory.parent) in " ".join(flags):
        pytest.skip("the host's compiler cannot see a file that was made in the guest")
    program = messages.ask("compile", str(source), flags, compiler)
    assert program, f"{source.name} does not compile for arm64; the host has printed why"
    return Path(program)


support.compile_program = _compile_on_host  # Before conftest.py imports it.


def pytest_collection_finish():
    forking.import_hwmon()
    subprocess.Popen = forking.ForkingPopen


def pytest_runtest_logreport(report):
    """A run that is cut short never gets to its summary."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def pytest_terminal_summary(terminalreporter, exitstatus):
    def tests(outcome):
        return [report.nodeid for report in terminalreporter.stats.get(outcome, [])]

    # Linux 5.10 has the counters, but does not let the patch engine read them.
    skipped = (
        report
        for report in terminalreporter.stats.get("skipped", [])
        if "its own CPU counters" not in report.longreprtext
    )
    without_pmu = [report for report in skipped if report.nodeid.startswith("tests/hardware/")]
    messages.ask("finish", int(exitstatus), len(tests("passed")), len(without_pmu))
