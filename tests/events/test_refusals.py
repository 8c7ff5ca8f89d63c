"""Each way in which perf_event_open fails gets its own cause and remedy."""

import errno
import os
import resource
import subprocess
import sys

import pytest

from hwmon.events.diagnosis.open_errors import explain_open_error
from hwmon.kernel import perf, sysfs
from tests.events.machines import write_files
from tests.support import HWMON, run_hwmon

FAULTS = perf.Attr(perf.PERF_TYPE_SOFTWARE, 2, flags=perf.USER_ONLY)


def test_a_seccomp_filter_is_named(build):
    run = run_hwmon("true", command=[build("session/forbid.c", "-DFORBIDDEN=SYS_perf_event_open"), *HWMON])
    assert run.status == 125
    assert "seccomp" in run.stderr


def test_another_users_process_is_named(restricted_user):
    if os.geteuid() != 0:
        pytest.skip("starting a process as another user needs root")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
        run = run_hwmon("-p", target.pid, **restricted_user)
    assert run.status == 125
    assert "another user" in " ".join(run.stderr.split())


def test_a_process_that_has_gone_is_named():
    with subprocess.Popen(["true"]) as gone:
        pass
    with pytest.raises(perf.OpenError) as raised:
        perf.Group([FAULTS], gone.pid)
    assert f"no process or thread {gone.pid}" in str(explain_open_error(raised.value))


def test_too_few_descriptors_names_the_hard_limit():
    code = "import hwmon.counters as c; held = [c.Counters('faults') for _ in range(100)]"
    done = subprocess.run(
        [sys.executable, "-c", code],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 50)),
        capture_output=True,
        text=True,
    )
    assert "the limit is 40 (hard limit 50)" in done.stderr.splitlines()[-1]


def test_a_distributions_paranoid_level_is_not_blamed_on_the_pmu(monkeypatch, tmp_path):
    def deny(attr, tid, *_):
        raise perf.OpenError(OSError(errno.EACCES, "Permission denied"), attr, tid, -1)

    write_files(tmp_path, {"proc/sys/kernel/perf_event_paranoid": 4})
    monkeypatch.setattr(sysfs, "ROOT", str(tmp_path))
    monkeypatch.setattr(perf, "open_event", deny)
    with pytest.raises(perf.OpenError) as raised:
        perf.Group([FAULTS], 0)
    message = str(explain_open_error(raised.value))
    assert "perf_event_paranoid is 4" in message
    assert "perf_event_paranoid=2" in message


@pytest.mark.parametrize("name", ["cycles", "PAPI_TOT_INS", "PAPI_L3_TCM", "r11", "cpu/event=0x3c/", "cache"])
@pytest.mark.hardware("no counters")
def test_a_machine_without_a_pmu_says_so(name):
    run = run_hwmon("-e", name, "true")
    assert run.status == 125
    assert "no CPU counters" in " ".join(run.stderr.split())
