"""`pkill -f hwmon` does not reach the guardian, which then lets the target go."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import (
    DEADLINE,
    HWMON,
    file_code,
    need,
    need_program,
    status_field,
    wait_until_untraced,
)

# Left behind, this engine's traps would kill the target.
TRAPS = "-f", "mix", "--engine", "software"
WATCHING = """
import sys, hwmon
with hwmon.watch(int(sys.argv[1]), functions="mix", engine="software"):
    print("ready", flush=True)
    input()
"""


def names(pid):
    return [Path(f"/proc/{pid}/{file}").read_bytes() for file in ("comm", "cmdline")]


@pytest.mark.parametrize("way", ["command", "api"])
def test_its_name_is_its_whole_command_line(start, attach, build, installed, way):
    target = start(build("triggers/hot.c"), 2, 0)
    code = file_code(target.pid)
    if way == "command":
        front = attach(target, *TRAPS, command=[installed])
    else:
        front = start(sys.executable, "-c", WATCHING, target.pid)
    assert b"hwmon" in names(front.pid)[1]
    assert names(status_field(target.pid, "TracerPid")) == [b"hwm-guardian\n", b"hwm-guardian\0"]
    front.process.kill()
    wait_until_untraced(target.pid)
    assert file_code(target.pid) == code
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_a_spawned_guardian_starts_without_hwmon_in_its_arguments(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; print(sys.orig_argv[1:], flush=True)")
    host = [sys.executable, "-c", "import hwmon; hwmon.run(['true'])"]
    done = subprocess.run(host, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, timeout=DEADLINE)
    of_host, of_guardian = done.stdout.splitlines()
    assert b"hwmon" in of_host and b"hwmon" not in of_guardian


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_pkill_in_a_namespace_of_its_own(start, build, scratch, number):
    need_program("pkill")
    unshare = [need_program("unshare"), "-rpf", "--mount-proc", "--kill-child"]
    need(
        not subprocess.run([*unshare, "true"], capture_output=True).returncode, "no namespaces for this user"
    )
    shutil.copy(build("triggers/hot.c"), scratch / "hot")
    script = f"""
        exec 3<&0
        {shlex.join([*HWMON, "-o", os.devnull, *TRAPS])} ./hot 2 0 <&3 &
        read -r line <&$STEPS
        echo matched $(pkill -{number:d} -c -f hwmon)
        wait $!
        echo status $?
        read -r line <&$STEPS
    """
    theirs, ours = os.pipe()
    with open(theirs), open(ours, "wb", buffering=0) as next_step:
        # The script comes in a variable, and the target by a relative path, or pkill would match them too.
        environment = os.environ | {"SCRIPT": script, "STEPS": str(theirs)}
        shell = start(
            *unshare, "bash", "-c", 'eval "$SCRIPT"', env=environment, cwd=scratch, pass_fds=[theirs]
        )
        next_step.write(b"\n")
        assert shell.expect("matched") == "matched 1"
        assert shell.expect("status") == f"status {128 + number}"
        shell.tell()
        shell.expect("right")
