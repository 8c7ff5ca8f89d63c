"""hwmon's codes against those of Linux's tables, and its encodings against what perf would open."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from hwmon.errors import UsageError
from hwmon.events import topdown
from hwmon.events.sources import datafiles, tables
from hwmon.kernel import sysfs
from tests.events import linux_tables
from tests.events.machines import MACHINES
from tests.support import need, need_program

pytestmark = pytest.mark.stress

# Where each field of a table's entry lies in a core event's config.
FIELDS = {"UMask": 8, "EdgeDetect": 18, "Invert": 23, "CounterMask": 24}
X86_IDS = [
    f"{family}-{model:X}"
    for family in ("GenuineIntel-6", "AuthenticAMD-23", "AuthenticAMD-25", "AuthenticAMD-26")
    for model in range(256)
]
ARM_IDS = ["arm-41-D0C", "arm-41-D40", "arm-41-D49", "arm-41-D4F", "arm-46-1"]
ICE_LAKE_ON = r"GenuineIntel-6-(6[AC]|7[DE]|8[CDF]|A[7ACDE]|9[7A]|B[57ADF]|C[56CF])"
TOPDOWN = {
    "TOPDOWN.SLOTS_P": topdown.SLOTS,
    "UOPS_RETIRED.SLOTS": topdown.RETIRING,
    "IDQ_UOPS_NOT_DELIVERED.CORE": topdown.FRONTEND,
    "IDQ_BUBBLES.CORE": topdown.FRONTEND,
    "TOPDOWN.BACKEND_BOUND_SLOTS": topdown.BACKEND,
}


@pytest.fixture(scope="module")
def new_tables():
    """HWMON_TEST_TABLES may name those of a newer Linux, which know more CPUs."""
    return os.environ.get("HWMON_TEST_TABLES") or linux_tables.fetch("6.12")


def config_of(entry):
    code = int(entry.get("EventCode", "0").split(",")[0], 0)
    if sysfs.cpu_id().startswith("arm"):
        return code
    fields = sum(int(entry.get(name, "0"), 0) << shift for name, shift in FIELDS.items())
    return code & 0xFF | code >> 8 << 32 | fields


def test_built_in_codes_are_those_of_linux(new_tables, monkeypatch):
    models, seen, wrong, compared = datafiles.all_cpu_models(), set(), {}, set()
    monkeypatch.setattr(sysfs, "core_pmus", tuple)
    for cpu in X86_IDS + ARM_IDS:
        monkeypatch.setattr(sysfs, "cpu_id", lambda cpu=cpu: cpu)
        applying = [model for model in models if re.fullmatch(model.ids, cpu) and model.codes]
        # Linux's mapfile takes these for Zen 4, and its cpu/amd.c, rightly, for Zen 3.
        if not applying or re.fullmatch("AuthenticAMD-25-3.", cpu):
            continue
        try:
            files = tables._files(Path(new_tables))
        except UsageError:
            continue
        if (key := (files[0].parent.name, *(model.name for model in applying))) in seen:
            continue
        seen.add(key)
        codes = {name: code for model in reversed(applying) for name, code in model.codes.items()}
        known = tables._load.__wrapped__(new_tables)
        for name, code in (codes | (TOPDOWN if re.fullmatch(ICE_LAKE_ON, cpu) else {})).items():
            for entry in known.get(name.lower(), ()):
                if entry.get("Unit", "cpu_core") == "cpu_core":
                    compared.add((key[0], name))
                    if config_of(entry) != code:
                        wrong[key[0], name] = hex(code), hex(config_of(entry))
    print(f"{len(compared)} codes compared, on {len({cpu for cpu, _ in compared})} CPUs")
    assert wrong == {}
    assert len(compared) > 300


def table_events(ask, options, directory):
    """Those of the machine's PMUs that the tables define."""
    listed = ask("-L", "--event-tables", directory, **options)
    return {event["name"].lower(): event for event in listed if event["source"] == "table"}


@pytest.mark.parametrize("machine", ["server", "granite-rapids"])
def test_the_whole_tree_is_read_and_its_iio_events_fit(ask, launch_on, new_tables, machine):
    listed = ask("-L^UNC_IIO", "--event-tables", new_tables, **launch_on(machine))
    events = {event["name"]: event for event in listed}
    assert len(events) > 100
    assert [name for name, event in events.items() if "umask needs" in (event["reason"] or "")] == []
    assert events["UNC_IIO_COMP_BUF_INSERTS.CMPD.PART0"]["mapping"].endswith("config=0x70010000004c2")


def opened_by_perf(machine, tree, names):
    """It prints each perf_event_attr before it tries the kernel, and leaves out the fields that are 0."""
    cpu = f"{machine.vendor}-{machine.family}-{machine.model:X}-3"
    environment = os.environ | {"SYSFS_PATH": f"{tree}/sys", "PERF_CPUID": cpu}
    command = ["perf", "stat", "-vv", "-e", ",".join(names), "true"]
    output = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    opened = set()
    for attr in output.split("perf_event_attr:")[1:]:
        fields = dict(re.findall(r"\b(type|config|config1)(?: })? +(\w+)", attr.partition("sys_perf")[0]))
        opened.add(tuple(int(fields.get(name, "0"), 0) for name in ("type", "config", "config1")))
    assert opened, output
    return opened


@pytest.mark.parametrize("machine", ["skylake", "ice-lake", "server", "laptop", "zen1", "zen2", "trento"])
def test_encodings_are_those_that_perf_would_open(ask, launch_on, tree_of, whole_cpus, machine):
    version = subprocess.check_output([need_program("perf"), "--version"], text=True)
    need(version.split()[-1].startswith("6.1."), "perf is not 6.1, whose tables these are")
    events = table_events(ask, launch_on(machine), linux_tables.fetch("6.1"))
    ours = {
        name: {
            (int(kind), int(config, 0), int(config1 or "0", 0))
            for kind, config, config1 in re.findall(
                r"type=(\d+),config=(\w+)(?:,config1=(\w+))?", event["mapping"]
            )
        }
        for name, event in events.items()
        if event["available"]
    }
    theirs = opened_by_perf(MACHINES[machine], tree_of(machine), ours)
    print(f"{len(ours)} events compared")
    assert {name: attrs for name, attrs in ours.items() if not attrs <= theirs} == {}
    assert len(ours) > 100
