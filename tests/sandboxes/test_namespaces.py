"""A process in namespaces of its own is patched, from outside or from beside it."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.sandboxes.checks import EACH_WAY, assert_patched
from tests.support import HWMON, need, need_program, total

pytestmark = pytest.mark.hardware("patching")

NAMESPACES = {
    "pid": "--pid --mount-proc",
    "network": "--net",
    "time": "--time --monotonic 100000",
    "all": "--pid --mount-proc --net --time --monotonic=-1 --ipc --uts",
}


def unshare(options, user):
    command = need_program("unshare"), "--user", "--map-root-user", "--kill-child", *options.split()
    need(subprocess.run([*command, "true"], **user).returncode == 0, f"this user cannot unshare {options}")
    return command


def only_child(target):
    return SimpleNamespace(pid=int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text()))


def assert_times_are_ours(run):
    figures = run.region["total"]
    assert 0 < figures["wall_ns"] < run.report["elapsed_ns"]
    assert all(0 < call["start_ns"] < run.report["elapsed_ns"] for call in figures["slowest_calls"])


@pytest.mark.parametrize("kind", NAMESPACES)
@pytest.mark.parametrize("is_root", [True, False], ids=["root", "user"])
def test_attached_from_outside(count_attached, service, ordinary_user, kind, is_root):
    user, found = {} if is_root else ordinary_user, []

    def find(target):
        found.append(only_child(target))
        return found[0]

    run = count_attached(*unshare(NAMESPACES[kind], user), service, "wait", *EACH_WAY, user=user, find=find)
    assert_patched(run, 3)
    assert_times_are_ours(run)
    first, thread, child = run.region["threads"]
    assert first["pid"] == first["tid"] == thread["pid"] == child["ppid"] == found[0].pid != thread["tid"]


def test_launched(count_launched, service, ordinary_user):
    run = count_launched(*unshare(NAMESPACES["all"], ordinary_user), service, *EACH_WAY, **ordinary_user)
    assert run[:2] == (0, "done\n")
    assert_patched(run, 3)
    assert_times_are_ours(run)


def test_with_a_filter_too(count_attached, confine, service, as_root):
    command = *unshare(NAMESPACES["all"], {}), confine, "docker", service, "wait", *EACH_WAY
    assert_patched(count_attached(*command, find=only_child), 3)


def test_thread_that_is_born_in_a_new_network(count_launched, service, as_root):
    assert_patched(count_launched(service, "helper", "own-network", "thread", "helpers-thread", "thread"), 3)


def test_from_a_container_that_shares_only_its_process_ids(start, launch, service, as_root):
    """The end of a namespace's first process would take hwmon with it, so the service waits once more."""
    target = start(*unshare(NAMESPACES["all"], {}), service, "wait", *EACH_WAY, "wait")
    beside = need_program("nsenter"), "--pid", "--target", only_child(target).pid
    own = "unshare", "--mount-proc", "--net", "--time", "--monotonic", 5000, "--fork"
    load = "sh", "-c", "echo counting; read line"
    hwmon = launch("-p", 1, "-f", "work", "-e", "page-faults", *load, command=[*beside, *own, *HWMON])
    hwmon.expect("counting")
    target.tell()
    target.expect("ready")
    hwmon.tell()
    run = hwmon.finish()
    assert_patched(run, 3)
    assert_times_are_ours(run)
    assert run.region["threads"][0]["pid"] == 1


def test_hwmon_has_a_clock_of_its_own(count_launched, service, as_root, engine):
    shifted = *unshare(NAMESPACES["time"], {})[:1], "--time", "--monotonic", 5000, "--fork", *HWMON
    run = count_launched("--engine", engine, service, "work", command=shifted)
    assert total(run.region) == (100, 100, "counted")
    assert_times_are_ours(run)


def test_mapper_that_cannot_connect_leaves_the_process_to_breakpoints(count_attached, service, as_root):
    """As a security module might cause. The mapper is then gone before hwmon has learnt its id."""
    unreachable = "import socket; socket.socket.getsockname = lambda _: bytes(30)"
    command = *unshare(NAMESPACES["pid"], {}), service, "wait", "work"
    run = count_attached(*command, find=only_child, change=unreachable)
    assert total(run.region) == (100, 100, "counted") and "not-patched" in run.codes


def test_no_descriptor_stays_in_the_process(start, attach, service, ordinary_user):
    target = start(*unshare("--net", ordinary_user), service, "wait", **ordinary_user)
    inner = only_child(target)
    before = os.listdir(f"/proc/{inner.pid}/fd")
    hwmon = attach(inner, "-f", "work", **ordinary_user)
    assert os.listdir(f"/proc/{inner.pid}/fd") == before
    assert hwmon.end().region["engine"] == "patch"


@pytest.mark.parametrize("kind", ["pid", "network"])
def test_signal_that_waits_for_a_probe_names_its_sender(count_launched, build, ordinary_user, kind):
    """The kernel rewrites the sender of what comes from outside a PID or user namespace."""
    command = *unshare(NAMESPACES[kind], ordinary_user), build("sandboxes/signalled.c", "-O2")
    run = count_launched(*command, **ordinary_user)
    assert run[:2] == (0, "0\n") and run.region["engine"] == "patch"
