"""Go, node and a JVM run as they do alone, and what has no name is stated."""

import subprocess
from pathlib import Path

import pytest

from tests.profile.support import nodes
from tests.support import PROGRAMS, need_program

FIB = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) } console.log(fib(37))"
WITH_MAP = "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"


@pytest.fixture
def profile(measure, scratch):
    def profile(*command):
        run = measure("--profile", *command, cwd=scratch)
        Path(f"/tmp/perf-{run.report['pid']}.map").unlink(missing_ok=True)
        alone = subprocess.run([command[0], *(w for w in command[1:] if "erf" not in w)], capture_output=True)
        assert (run.status, run.stdout) == (0, alone.stdout.decode())
        return run, run.report["profile"]

    return profile


def test_go(profile, build):
    run, found = profile(build("profile/busy.go"))
    (leaf,) = nodes(run, "main.caller", "main.leaf")
    assert leaf["path"][0] == "runtime.goexit" and found["cut_short_percent"] < 10 > found["unnamed_percent"]


def test_node(profile):
    run, found = profile(need_program("node"), "-e", FIB)
    assert found["unnamed_percent"] > 30 and found["cut_short_percent"] < 10
    assert any("--perf-basic-prof" in note["message"] for note in run.report["notes"])
    _, found = profile("node", "--perf-basic-prof", "-e", FIB)
    assert any("fib" in each["function"] and each["object"] == "[jit]" for each in found["functions"][:40])


def test_a_jvm(profile, scratch):
    subprocess.run([need_program("javac"), "-d", scratch, PROGRAMS / "profile/Busy.java"], check=True)
    run, found = profile("java", "-cp", str(scratch), "Busy")
    assert found["unnamed_percent"] > 60 and "DumpPerfMapAtExit" in run.note("unnamed-samples")
    _, found = profile("java", *WITH_MAP, "-cp", str(scratch), "Busy")
    assert found["unnamed_percent"] < 20 and "Busy" in found["hotspots"][0]["function"]
