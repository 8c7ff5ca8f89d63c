"""A pytest plugin for tests that cannot run here.

A test that needs certain hardware has the marker `hardware`, and is skipped on a machine without it. Under
HWMON_NO_SKIP it is not selected there, and any skip at all is a failure, however it comes about.
"""

import functools
import os
import platform
from pathlib import Path

import pytest

from hwmon.kernel import perf

_READING_SWITCHES = "/proc/sys/kernel/perf_user_access", "/sys/bus/event_source/devices/cpu/rdpmc"


def _has_counters():
    """Asks the kernel, so that a fault in hwmon's own probing cannot pass for absent hardware."""
    try:
        perf.Group([perf.Attr(perf.PERF_TYPE_HARDWARE, 1, flags=perf.USER_ONLY)], 0).close()
    except perf.OpenError:
        return False
    return True


@functools.cache
def absent_hardware():
    """For each argument of the marker that this machine does not meet, the reason."""
    has_counters = _has_counters()
    may_read = any(Path(path).exists() and Path(path).read_text() != "0\n" for path in _READING_SWITCHES)
    absent = {
        "x86-64": platform.machine() != "x86_64" and "this is no x86-64 machine",
        "arm64": platform.machine() != "aarch64" and "this is no arm64 machine",
        "counters": not has_counters and "this machine has no CPU counters for this user",
        "no counters": has_counters and "this machine has CPU counters",
        # With counters, the default events include some.
        "patching": has_counters and not may_read and "a program may not read its own CPU counters here",
    }
    return {name: reason for name, reason in absent.items() if reason}


def _forbids_skips():
    return bool(os.environ.get("HWMON_NO_SKIP"))


def pytest_report_header():
    fate = "not selected, and no other may skip" if _forbids_skips() else "skipped"
    return f"tests for absent hardware ({', '.join(absent_hardware())}) are {fate}"


def pytest_collection_modifyitems(config, items):
    absent, left_out = absent_hardware(), set()
    for item in items:
        for marker in item.iter_markers("hardware"):
            if reason := absent.get(*marker.args):
                item.add_marker(pytest.mark.skip(reason))
                left_out.add(item)
    if _forbids_skips():
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def _fail_if_skipped(report):
    if report.skipped and _forbids_skips():
        report.outcome = "failed"
        report.longrepr = f"HWMON_NO_SKIP forbids this skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
