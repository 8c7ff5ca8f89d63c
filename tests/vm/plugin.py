"""What pytest does differently in the guest, which is slow and has no compiler."""

import functools
import platform
from pathlib import Path

import pytest

from tests import building, support
from tests.vm import messages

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


building.compile_program = _compile_on_host


def pytest_sessionstart():
    """The guest is there to run the tests for this hardware, so none of it may be absent."""
    from tests import skipping  # Only once pytest has loaded it as a plugin.

    absent = skipping.absent_hardware().keys() & {"arm64", "counters", "patching"}
    if platform.release().startswith("5.10."):  # It does not let a program read its counters.
        absent.discard("patching")
    if absent:
        raise pytest.UsageError(f"the guest lacks {', '.join(absent)}")


def pytest_runtest_logreport(report):
    """A run that is cut short never gets to its summary."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def pytest_terminal_summary(terminalreporter, exitstatus):
    messages.ask("finish", int(exitstatus), len(terminalreporter.stats.get("passed", [])))
