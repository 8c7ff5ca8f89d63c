"""A process under seccomp is patched if its filters are known to allow that, and is never harmed."""

import resource
import signal
import subprocess

import pytest

from hwmon.kernel.arch import arch
from hwmon.kernel.libc import MACHINE
from hwmon.triggers.patch.runtime import system_calls
from tests.sandboxes.checks import CALLS_IN_A_STEP, EACH_WAY, assert_patched
from tests.support import HWMON, run_hwmon, total

pytestmark = pytest.mark.hardware("patching")

PROFILES = ["docker", "system-service", "deny-write-execute system-service"]
OUR_CALLS = {call.name: call.number for call in system_calls.ALL}
NUMBERS = {name: number for number, name in arch.WAITS.items()}
SYS_exit_group = {"x86_64": 231, "aarch64": 94}[MACHINE]


def without_core_files():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize("rules", PROFILES)
def test_root_reads_the_filters(count_attached, confine, service, as_root, rules):
    assert_patched(count_attached(confine, *rules.split(), service, "wait", *EACH_WAY), 3)


@pytest.mark.parametrize("rules", [*PROFILES, "all-threads system-service"])
def test_any_user_knows_the_filters_that_a_command_installs(
    count_launched, confine, service, ordinary_user, rules
):
    run = count_launched(confine, *rules.split(), service, *EACH_WAY, **ordinary_user)
    assert run[:2] == (0, "done\n")
    assert_patched(run, 3)


def test_filter_for_all_threads_is_known_in_the_others(count_attached, service, ordinary_user):
    steps = "helper", "wait", "all-threads", "system-service", "helpers-thread"
    assert_patched(count_attached(service, *steps, user=ordinary_user), 1)


@pytest.mark.parametrize("rules", ["kill={}", "all-threads kill={}", "harmless unseen kill={}"])
@pytest.mark.parametrize("is_root", [True, False], ids=["root", "user"])
def test_later_filter_that_kills_costs_only_the_new_threads(
    count_launched, service, ordinary_user, rules, is_root
):
    rules = rules.format(OUR_CALLS["close_range"])
    run = count_launched(
        service, "work", *rules.split(), "work", "thread", **{} if is_root else ordinary_user
    )
    assert run[:2] == (0, "done\n") and "seccomp filter" in run.note("not-watched")
    assert total(run.region) == (2 * CALLS_IN_A_STEP, 2 * CALLS_IN_A_STEP, "partial")


def test_the_list_of_calls_is_whole(count_attached, service, as_root):
    """The filter kills for all but those, and the three that the program makes itself."""
    allowed = *OUR_CALLS.values(), NUMBERS["read"], NUMBERS["write"], SYS_exit_group
    assert_patched(count_attached(service, f"only={','.join(map(str, allowed))}", "wait", "work"), 1)


@pytest.mark.parametrize("name", OUR_CALLS)
@pytest.mark.parametrize("is_root", [True, False], ids=["root", "user"])
def test_filter_that_kills_for_one_call(count_attached, service, ordinary_user, as_root, name, is_root):
    user = None if is_root else ordinary_user
    run = count_attached(service, f"kill={OUR_CALLS[name]}", "wait", "work", user=user)
    assert total(run.region) == (CALLS_IN_A_STEP, CALLS_IN_A_STEP, "counted")
    cause = f"may forbid {name}. Allow" if is_root else "may not read its seccomp filter. Run hwmon as root."
    assert cause in run.note("not-patched")


@pytest.mark.parametrize("name", OUR_CALLS)
def test_filter_that_kills_for_one_call_after_the_start(launch, service, ordinary_user, name):
    """hwmon is in the process by then, and has to leave it."""
    steps = "work", f"kill={OUR_CALLS[name]}", "work", "wait", "work"
    hwmon = launch("-f", "work", "-e", "page-faults", service, *steps, **ordinary_user)
    hwmon.expect("ready")
    hwmon.process.send_signal(signal.SIGTERM)
    hwmon.process.wait()
    hwmon.tell()
    run = hwmon.finish()
    assert run.stdout == "done\n" and total(run.region)[:2] == (2 * CALLS_IN_A_STEP, 2 * CALLS_IN_A_STEP)


@pytest.mark.parametrize("name", ["connect", "exit", "close_range"])
def test_hwmons_own_filter_kills_for_a_call_that_only_the_target_would_make(
    count_launched, confine, service, name
):
    run = count_launched(service, "work", command=[confine, f"kill={OUR_CALLS[name]}", *HWMON])
    assert run[:2] == (0, "done\n") and f"may forbid {name}." in run.note("not-patched")
    assert total(run.region) == (CALLS_IN_A_STEP, CALLS_IN_A_STEP, "counted")


def test_filters_are_as_strict_under_hwmon(count_launched, confine, service):
    command = confine, "system-service", service, "work", "own-network"
    assert subprocess.run(command, preexec_fn=without_core_files).returncode == -signal.SIGSYS
    assert count_launched(*command, preexec_fn=without_core_files).status == 128 + signal.SIGSYS


@pytest.mark.parametrize("call", ["poll", "nanosleep", "nanosleep-with-rest", "futex", "futex-until"])
@pytest.mark.parametrize("stays", [True, False], ids=["stays", "leaves"])
def test_sleep_under_a_filter_that_kills_for_going_on_with_it(
    start, attach, service, ordinary_user, call, stays
):
    target = start(service, f"kill={arch.SYS_restart_syscall}", f"sleep={call}", "wait", **ordinary_user)
    hwmon = attach(target, "-f", "work", **ordinary_user)
    if not stays:
        hwmon.end()
    error, milliseconds = target.expect(" ").split()
    target.tell()
    assert target.finish().status == 0 and error == "0" and int(milliseconds) >= 1500


def test_table_says_why_in_one_line(start, service, ordinary_user):
    target = start(service, "docker", "wait", **ordinary_user)
    environment = {**ordinary_user.get("env", {}), "COLUMNS": "100"}
    run = run_hwmon("-p", target.pid, "-f", "work", "true", **ordinary_user | {"env": environment})
    line = "note: Not patched, so slower: hwmon may not read its seccomp filter. Run hwmon as root."
    assert line in run.stderr.splitlines()
