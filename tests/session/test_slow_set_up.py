"""Set-up that takes long shows its progress, and gives way to a signal. Here it never ends by itself."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import termios

import pytest

from tests.support import DEADLINE, calling, file_code, start_hwmon, status_field, wait_until_untraced

STAGES = {
    "finding": ("hwmon.symbols.search.in_binary", "gather"),
    "planning": ("hwmon.triggers.patch.planning.windows", "check_hazards"),
    "assembling": ("hwmon.triggers.patch.code", "_patch"),
}
COLD = {**os.environ, "HWMON_CACHE_DIR": "", "TERM": "xterm"}
pytestmark = pytest.mark.hardware("patching")


def never_end(module, function):
    import importlib

    def spin(*_):
        os.write(2, b"stuck\n")
        while True:
            pass

    setattr(importlib.import_module(module), function, spin)


@pytest.fixture(params=STAGES)
def stuck(request):
    """Arguments for a hwmon that gets no further than a stage, and says so."""
    return {"change": calling(never_end, *STAGES[request.param]), "env": COLD}


def assert_nothing_is_claimed(run):
    assert "Run again" in run.note("set-up-cut-short") and "trigger-never-fired" not in run.codes
    totals = [region["total"] for region in run.report["regions"]]
    assert totals and all(total["calls"] is None for total in totals)
    assert {total["counts"]["page-faults"]["status"] for total in totals} == {"not-counted"}


@pytest.mark.parametrize("name", ["work", "program:w*"])
def test_ctrl_c_reaches_the_program(launch, steps, stuck, name):
    hwmon = launch("-f", name, *steps[2:], start_new_session=True, **stuck)
    hwmon.expect("stuck", "stderr")
    os.killpg(hwmon.pid, signal.SIGINT)
    run = hwmon.finish()
    assert run.report["exit"]["signal"] == signal.SIGINT
    assert_nothing_is_claimed(run)


def test_a_signal_to_hwmon_alone_ends_it(launch, steps, stuck):
    hwmon = launch(*steps, **stuck)
    hwmon.expect("stuck", "stderr")
    run = hwmon.end(signal.SIGTERM)
    assert run.status == 128 + signal.SIGTERM
    assert_nothing_is_claimed(run)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_program_alone_is_not_held_up(launch, steps, number):
    change = calling(never_end, *STAGES["finding"])
    hwmon = launch(*steps[:-1], "sh", "-c", f"echo $$; exec {steps[-1]}", change=change, env=COLD)
    pid = int(hwmon.expect(""))
    hwmon.expect("stuck", "stderr")
    os.kill(pid, number)
    assert hwmon.finish().report["exit"]["signal"] == number


def test_an_attach_that_is_given_up_leaves_the_program_as_it_was(launch, start, build, stuck):
    target = start(build("workers.c"), "threads", "wait")
    before = file_code(target.pid)
    hwmon = launch("-f", "work", "-e", "page-faults", "-p", target.pid, **stuck)
    hwmon.expect("stuck", "stderr")
    assert_nothing_is_claimed(hwmon.end())
    wait_until_untraced(target.pid)
    assert file_code(target.pid) == before and status_field(target.pid, "State") in "RS"
    target.tell()
    assert target.finish().status == 0


def test_a_terminal_shows_what_is_being_read(steps):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    change = calling(never_end, *STAGES["finding"])
    with contextlib.ExitStack() as resources:
        resources.callback(os.close, screen)
        hwmon = resources.enter_context(
            start_hwmon(*steps, stderr=terminal, change=change, env=COLD, may_fork=False)
        )
        resources.callback(hwmon.terminate)
        os.close(terminal)
        shown, waiting = b"", select.poll()
        waiting.register(screen, select.POLLIN)
        while b"hwmon: Examining the functions of steps   0%" not in shown:
            assert waiting.poll(1000 * DEADLINE), shown
            shown += os.read(screen, 4096)


def test_a_name_with_a_thousand_instances_says_so_before_the_work(launch, scratch):
    source = "template <int N> void kernel() {}\n"
    source += "".join(f"template void kernel<{number}>();\n" for number in range(1000)) + "int main() {}"
    subprocess.run(["g++", "-xc++", "-", "-o", scratch / "many"], input=source, text=True, check=True)
    hwmon = launch("-f", "kernel", scratch / "many", change=calling(never_end, *STAGES["finding"]), env=COLD)
    # The two lines come from two processes, in either order.
    if "stuck\n" not in hwmon.lines_up_to("kernel matches 1,000 functions in many", "stderr"):
        hwmon.expect("stuck", "stderr")
    hwmon.end()
