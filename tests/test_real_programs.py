"""Programs as the distribution ships them."""

import os
import random
import subprocess
import sys

import pytest

from tests.support import HWMON, need, need_program, read_report, total, values

THREADS = """
import threading
kept = []  # Whether freed memory is used again would depend on when a thread ends.
def fill(): kept.append(bytes([1]) * 3_000_000); print(len(kept))
for thread in [threading.Thread(target=fill) for _ in range(3)]: thread.start(); thread.join()
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    directory = tmp_path_factory.mktemp("real")
    generator = random.Random(1)
    (directory / "words").write_text("\n".join(str(generator.randrange(5000)) for _ in range(200_000)))
    for number in range(6):
        (directory / f"unit{number}.c").write_text(
            f"#include <stdio.h>\nint f{number}(void) {{ return 1; }}\n"
        )
    (directory / "Makefile").write_text("all: $(patsubst %.c,%.o,$(wildcard *.c))\n\t@ls *.o\n")
    return directory


COMMANDS = {
    # One block for each worker. With more, the page faults depend on which worker gets which.
    "xz": ["xz", "-T2", "-1", "--block-size=512K", "-c", "words"],
    "python3": [sys.executable, "-c", THREADS],
    "make": ["make", "-j2", "-B", "-s"],
    "pipeline": ["sh", "-c", "sort -n --parallel=1 words | uniq -c | sort -rn | head -3"],
}


def output_of(*command, cwd):
    environment = {**os.environ, "MAKEFLAGS": "", "MAKELEVEL": ""}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_same_output_and_page_faults_as_perf_stat(work, name):
    command, perf = COMMANDS[name], need_program("perf")
    need_program(command[0])
    alone = output_of(*command, cwd=work)
    theirs, ours = [], []
    for _ in range(3):  # A page that has left the page cache adds faults to one run, so compare the least.
        output_of(perf, "stat", "-x,", "-e", "page-faults:u", "-o", "perf.csv", *command, cwd=work)
        theirs.append(int((work / "perf.csv").read_text().split("\n")[-2].split(",")[0]))
        assert output_of(*HWMON, "-e", "page-faults", "-o", "report.json", *command, cwd=work) == alone
        (region,) = read_report(work / "report.json")["regions"]
        calls, faults, status = total(region)
        assert (calls, status) == (None, "counted")
        assert len(region["threads"]) >= 2
        ours.append(faults)
    assert min(ours) == pytest.approx(min(theirs), rel=0.02)


def test_function_of_a_library_in_xz(work):
    command = [need_program("xz"), *COMMANDS["xz"][1:]]
    options = "-f", "lzma_code", "-e", "page-faults", "-o", "report.json"
    assert output_of(*HWMON, *options, *command, cwd=work) == output_of(*command, cwd=work)
    (own,) = read_report(work / "report.json")["regions"]
    assert "liblzma" in own["sites"][0]["object"] and total(own)[0] > 1
    output_of(*HWMON, *options, "--trigger-scope", "process", *command, cwd=work)
    (with_pool,) = read_report(work / "report.json")["regions"]
    # xz starts its second worker only if the first is still busy, which depends on the machine's load.
    assert len(values(own)) == 1 and len(values(with_pool)) == len(with_pool["threads"]) >= 2


@pytest.mark.stress
@pytest.mark.timeout(600)
@pytest.mark.parametrize("trigger", [[], ["-f", "PyThread_start_new_thread"]], ids=["plain", "triggered"])
def test_cpythons_own_tests_of_threads_and_signals(tmp_path, trigger):
    """A quick part of them; HWMON_TEST_ALL_OF_CPYTHON runs both modules whole."""
    check = subprocess.run([sys.executable, "-c", "import test.test_signal"], capture_output=True)
    need(check.returncode == 0, "this Python comes without its test suite")
    some = ["-m", "*fork*", "-m", "WakeupSignalTests", "-m", "RaiseSignalTest"]
    chosen = [] if os.environ.get("HWMON_TEST_ALL_OF_CPYTHON") else some
    command = [sys.executable, "-m", "test", "-v", *chosen, "test_threading", "test_signal"]

    def outcomes(*wrapper):
        lines = subprocess.run([*wrapper, *command], cwd=tmp_path, capture_output=True, text=True).stdout
        return [
            line.split(" in ")[0]
            for line in lines.splitlines()
            if line.startswith(("Ran ", "OK", "FAIL", "ERROR"))
        ]

    alone = outcomes()
    assert outcomes(*HWMON, "-o", "report.json", *trigger) == alone
    assert sum(line.startswith("Ran ") for line in alone) == 2
    assert total(read_report(tmp_path / "report.json")["regions"][0])[1] > 0
