"""`hwmon -I -p PID` names the engine that a run then gets, and changes nothing."""

import json
import re
from pathlib import Path

import pytest

from hwmon.kernel.arch import arch
from tests.support import file_code, run_hwmon

pytestmark = pytest.mark.hardware("patching")

WITHOUT_TRIALS = "import hwmon.commands.doctor as doctor; doctor.diagnose = list"


def forecast(target, *options, **user):
    run = run_hwmon("-I", "--format=json", "-p", target.pid, *options, change=WITHOUT_TRIALS, **user)
    assert run.status == 0, run.stderr
    return json.loads(run.stdout)["findings"][-1]


@pytest.mark.parametrize(
    ("step", "is_root", "cause"),
    [
        ("work", False, None),
        ("docker", True, None),
        ("docker", False, "may not read its seccomp filter"),
        (f"kill={arch.SYS_close_range}", True, "may forbid close_range"),
        ("lock-a-page", False, None),
        ("lock-present", False, None),
        ("lock-future", False, "locks all new memory"),
        ("lock-future", True, None),
    ],
)
def test_forecast_comes_true(start, attach, service, ordinary_user, as_root, step, is_root, cause):
    user = {} if is_root else ordinary_user
    target = start(service, step, "wait", **user)
    before = file_code(target.pid), Path(f"/proc/{target.pid}/maps").read_text()
    found = forecast(target, **user)
    assert (file_code(target.pid), Path(f"/proc/{target.pid}/maps").read_text()) == before
    hwmon = attach(target, "-f", "work", **user)
    target.tell()
    assert target.finish()[:2] == (0, "done\n")
    run = hwmon.finish()
    assert (
        found["ok"] == found["value"].startswith("patch") == (run.region["engine"] == "patch") == (not cause)
    )
    assert not cause or (cause in found["advice"] and found["advice"] == run.note("not-patched"))


def test_function_that_cannot_be_patched(start, build):
    target = start(build("unnoticed/unpatchable.c"), 1, "wait")
    assert "step_unpatchable not patched" in forecast(target, "-f", "step_plain,step_unpatchable")["advice"]
    assert forecast(target, "-f", "step_plain")["ok"]


def test_process_of_another_user(start, service, ordinary_user, as_root):
    found = forecast(start(service, "wait"), **ordinary_user)
    assert not found["ok"] and "belongs to another user" in found["advice"]


def test_plain_lines_follow_those_of_the_machine(start, service):
    target = start(service, "wait")
    lines = run_hwmon("-I", "-p", target.pid).stdout
    assert re.search(
        rf"perf_event_paranoid.*\nok  engine for service \(PID {target.pid}\) +patch", lines, re.S
    )


@pytest.mark.parametrize(
    ("options", "status", "cause"), [("-p 4194305", 125, "There is no process"), ("-f work", 2, "Add -p PID")]
)
def test_refusals(options, status, cause):
    run = run_hwmon("-I", *options.split())
    assert run.status == status and cause in run.stderr
