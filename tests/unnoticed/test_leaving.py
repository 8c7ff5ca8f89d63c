"""What stays in a program once hwmon has left or been killed is harmless, and does not pile up."""

import os
import signal
from pathlib import Path

import pytest

from tests.support import (
    stat_fields,
    status_field,
    total,
    wait_until,
    wait_until_it_has_run,
    wait_until_untraced,
)
from tests.unnoticed.checks import FAULTS, ask, assert_patched

pytestmark = pytest.mark.hardware("patching")


def mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text().splitlines()


def descriptors(pid):
    return {path.name: os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()}


def test_no_event_stays_in_a_service_with_a_fast_timer(start, attach, program):
    target = start(program("ticking_service.c"))
    at_first = descriptors(target.pid)
    hwmon = attach(target, *FAULTS, "-f", "work")
    wait_until_it_has_run(target.pid, 0.1)
    run = hwmon.end()
    assert [line for line in mappings(target.pid) if "perf_event" in line] == []
    assert descriptors(target.pid) == at_first
    assert target.finish()[:2] == (0, "right\n")
    assert total(run.region)[0] > 0 and run.region["engine"] == "patch"


def test_repeated_attaches_do_not_pile_up_mappings(start, attach, program):
    target = start(program("service.c"))

    def size_after(attaches):
        for _ in range(attaches):
            hwmon = attach(target, *FAULTS, "-f", "work")
            assert ask(target, "serve") == str(target.pid)
            assert_patched(hwmon.end().region, 10)
        return len(mappings(target.pid)), int(status_field(target.pid, "VmSize"))

    early_mappings, early_kib = size_after(2)
    late_mappings, late_kib = size_after(4)
    assert late_mappings <= early_mappings and late_kib <= early_kib


def kill_hwmon_and_its_guardian(hwmon, pid):
    """hwmon is stopped first, so that neither can tidy up after the other."""
    guardian = int(status_field(pid, "TracerPid"))
    handle = os.pidfd_open(guardian)  # Unlike the number, this cannot come to mean another process.
    try:
        assert status_field(guardian, "PPid") == str(hwmon.pid)
        hwmon.process.send_signal(signal.SIGSTOP)
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    finally:
        os.close(handle)
    hwmon.process.kill()
    wait_until_untraced(pid)


def test_launched_program_outlasts_sigkill_to_all_of_hwmon(launch, program):
    """The program has hwmon's pipes, and keeps them open."""
    hwmon = launch(*FAULTS, "-f", "work", program("service.c"))
    hwmon.expect("ready")
    pid = int(ask(hwmon, "serve"))
    kill_hwmon_and_its_guardian(hwmon, pid)
    hwmon.tell("serve")
    assert hwmon.finish()[:2] == (-signal.SIGKILL, f"{pid}\nright\n")


def test_attached_program_outlasts_sigkill_to_all_of_hwmon(start, attach, program):
    target = start(program("service.c"))
    hwmon = attach(target, *FAULTS, "-f", "work")
    assert ask(target, "serve") == str(target.pid)
    kill_hwmon_and_its_guardian(hwmon, target.pid)
    target.tell("serve")
    assert target.finish()[:2] == (0, f"{target.pid}\nright\n")


def test_no_event_stays_in_a_stopped_process_whose_threads_are_in_probes(start, attach, build):
    target = start(build("patching/nonstop.c", "-O2"))
    for _ in range(3):
        hwmon = attach(target, *FAULTS, "-f", "work,through")
        assert ask(target, 1) == "right"
        target.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: stat_fields(target.pid)[0] == "t", "the target has stopped")
        assert hwmon.end().status == 0
        assert [line for line in mappings(target.pid) if "perf_event" in line] == []
        wait_until(lambda: stat_fields(target.pid)[0] == "T", "it is still stopped")
        target.process.send_signal(signal.SIGCONT)
        assert ask(target, 1) == "right"
