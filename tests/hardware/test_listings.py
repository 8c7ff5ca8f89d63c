"""What -I and -l say of a CPU that has counters."""

import json

import pytest

from tests.support import run_hwmon

_AT_A_TIME = 200


def test_doctor_finds_counters_and_fires_every_engine(findings, counters):
    assert findings["CPU counters"]["ok"] and 2 <= counters <= 31
    engines = [finding for topic, finding in findings.items() if topic.endswith("engine)")]
    assert [(finding["ok"], "fired" in finding["value"]) for finding in engines] == [(True, True)] * 4


@pytest.mark.parametrize("who", ["as-is", "ordinary-user"])
def test_every_listed_cpu_event_is_counted(request, measure, who):
    user = request.getfixturevalue("ordinary_user") if who == "ordinary-user" else {}
    listed = json.loads(run_hwmon("-l", "--format=json", **user).stdout)["events"]
    names = [event["name"] for event in listed if event["source"] not in ("software", "tracepoint", "set")]
    print(*names)
    assert {"cycles", "instructions", "PAPI_TOT_INS"} <= set(names)
    for at in range(0, len(names), _AT_A_TIME):
        events = names[at : at + _AT_A_TIME]
        run = measure("--exact", "-e", ",".join(events), "true", **user)
        assert run.status == 0, run.stderr
        counts = run.region["total"]["counts"]
        assert [name for name in events if counts[name]["value"] is None] == []


def test_a_zero_is_doubted_only_in_a_virtual_machine(measure, findings):
    """Raw code 0 is no event on x86-64, and on arm64 one that only a special instruction raises."""
    count = measure("-e", "instructions,r0", "true").region["total"]["counts"]["r0"]
    print(findings["CPU"]["value"], count)
    virtual = "virtual machine" in findings["CPU"]["value"]
    assert count["status"] == ("partial" if virtual and count["value"] == 0 else "counted")
