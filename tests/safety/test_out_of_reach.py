"""A task that hwmon cannot follow, read or write runs on unharmed, and the total says that it is missing."""

import re
import resource
import subprocess
from pathlib import Path

import pytest

from tests.support import (
    HWMON,
    ROOT,
    file_code,
    need,
    need_program,
    status_field,
    total,
    wait_until,
)


@pytest.fixture
def program(build):
    return build("safety/out_of_reach.c")


def alone(program, *steps, **options):
    return subprocess.check_output([program, *steps], text=True, input="\n", **options).removeprefix(
        "ready\n"
    )


@pytest.mark.parametrize("attached", [False, True], ids=["launched", "attached"])
@pytest.mark.parametrize(
    "steps",
    [
        "work private fork",
        "work raw-private fork",
        "work sandbox private fork",
        "work hidden",
        "work raw-hidden",
    ],
)
def test_child_that_cannot_be_reached(
    measure, start, attach, program, ordinary_user, engine, steps, attached
):
    steps, trigger = steps.split(), ("-f", "work", "--engine", engine)
    if attached:
        target = start(program, "wait", *steps, **ordinary_user)
        hwmon = attach(target, *trigger, **ordinary_user)
        target.tell()
        output, run = target.finish().stdout, hwmon.finish()
    else:
        run = measure(*trigger, program, *steps, **ordinary_user)
        output = run.stdout
    assert (run.status, output) == (0, "child 0x500\ndone\n")
    assert total(run.region) == (5, 50, "partial")
    if "fork" in steps:
        assert "not dumpable" in run.note("thread-not-counted")
    else:
        assert "CLONE_UNTRACED" in run.note("hidden-task")


def test_hidden_child_without_a_trigger_and_its_remedy(measure, program):
    traced, inherited = measure(program, "hidden"), measure("--aggregate-results", program, "hidden")
    assert total(traced.region)[2] == "partial" and "--aggregate-results" in traced.note("hidden-task")
    assert (
        total(inherited.region)[2] == "counted" and total(inherited.region)[1] > total(traced.region)[1] + 50
    )


@pytest.mark.parametrize("attached", [False, True], ids=["launched", "attached"])
def test_sandbox_gets_no_call_of_ours_and_an_exact_count(measure, start, attach, program, engine, attached):
    trigger = "-f", "work", "--engine", engine
    if attached:
        target = start(program, "sandbox", "wait", "work", "work")
        if engine == "patch":
            refused, trigger = measure("-p", target.pid, *trigger), trigger[:2]
            assert refused.status == 125 and "seccomp" in refused.stderr and "--engine auto" in refused.stderr
        hwmon = attach(target, *trigger)
        target.tell()
        output, run = target.finish().stdout, hwmon.finish()
    else:
        run = measure(*trigger, program, "sandbox", "work", "work")
        output = run.stdout
    assert (output, total(run.region)) == ("done\n", (10, 100, "counted"))


@pytest.mark.parametrize("steps", ["handler sandbox work trap", "sandbox handler work trap"])
def test_sigtrap_handler_in_a_sandbox_is_kept(measure, program, engine, steps):
    run = measure("-f", "work", "--engine", engine, program, *steps.split())
    assert run.stdout == alone(program, *steps.split()) == "traps 1\ndone\n"
    if engine in ("ring", "patch"):
        assert total(run.region) == (5, 50, "counted")
    else:
        assert "seccomp" in run.note("not-watched") and total(run.region)[1] is None


def test_attaching_to_such_a_sandbox_declines_the_engines_that_stop(start, measure, program):
    target = start(program, "handler", "sandbox", "wait", "work", "trap")
    run = measure("-p", target.pid, "-f", "work", "--engine", "ptrace")
    assert run.status == 125 and "seccomp" in run.stderr and "--engine auto" in run.stderr
    target.tell()
    assert target.finish()[:2] == (0, "traps 1\ndone\n")


def test_hwmons_own_sandbox_is_no_obstacle(measure, build):
    command = [build("session/forbid.c", "-DFORBIDDEN=SYS_acct"), *HWMON]
    run = measure("-f", "mix", "--engine", "software", build("triggers/hot.c"), 3, 100, command=command)
    need("Seccomp_filters" in Path("/proc/self/status").read_text(), "this kernel does not count filters")
    assert total(run.region)[::2] == (300, "counted")


@pytest.mark.parametrize("trigger", [[], ["-f", "work"], ["-f", "work", "--engine", "software"]])
def test_more_children_than_descriptors(measure, build, trigger):
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))}
    run = measure(*trigger, build("safety/children.c"), "many", 150, **few)
    statuses = [thread["counts"]["page-faults"]["status"] for thread in run.region["threads"]]
    assert (run.status, run.stdout, len(statuses)) == (0, "0 failed\n", 151)
    assert statuses[-1] == "not-counted" and total(run.region)[2] == "partial"
    assert "ulimit -n" in run.note("thread-not-counted") and "never-scheduled" not in run.codes
    assert run.region["threads"][-1]["calls"] is None


def test_thread_that_cannot_stop_holds_neither_hwmon_nor_a_breakpoint(start, attach, build, engine):
    target = start(build("safety/children.c"), "vfork")
    hwmon = attach(target, "-f", "work", "--engine", engine)
    guardian = int(status_field(target.pid, "TracerPid"))
    target.tell()
    target.expect("stuck")
    run = hwmon.end()
    assert (run.status, total(run.region)[::2]) == (0, (1, "counted")) and "stuck-thread" in run.codes
    target.tell()
    assert target.finish()[:2] == (0, "0 failed\n")
    wait_until(lambda: status_field(guardian, "State") in (None, "Z"), "the guardian has ended")


@pytest.mark.parametrize(
    ("proc", "cause"), [("", "another PID namespace"), ("mount -t tmpfs none /proc; ", "not mounted")]
)
def test_proc_of_another_namespace_is_refused(build, proc, cause):
    unshare = [need_program("unshare"), "-rpf", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    script = f'{proc}unshare -pf --kill-child "$@"'
    command = [*unshare, "sh", "-c", script, "sh", *HWMON, "-f", "work", build("workers.c")]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (125, "") and cause in run.stderr and "mount -t proc" in run.stderr


def test_pfmon_trigger_in_a_plain_program_leaves_no_trap_and_no_new_mapping(launch, start, build):
    trigger = "--trigger-code-start", "work", "--trigger-code-stop", "work", "--trigger-code-follow"
    hwmon = launch("--verbose", *trigger, build("workers.c"), "threads", "wait")
    pid = int(re.search(r"task (\d+)", hwmon.expect("runs", "stderr"))[1])
    hwmon.expect("ready")
    unwatched = start(build("workers.c"), "threads", "wait").pid
    assert sorted(file_code(pid)) == sorted(file_code(unwatched))
    assert Path(f"/proc/{pid}/maps").read_text().count("r-xp") == Path(
        f"/proc/{unwatched}/maps"
    ).read_text().count("r-xp")
    hwmon.tell()
    assert hwmon.finish().status == 0


def test_only_the_editor_writes_to_a_target():
    writes = re.compile(r"os\.pwrite|\.poke\(|process_vm_writev\(|O_RDWR\)|SYSCALL_NUMBER\] =")
    found = {path for path in (ROOT / "hwmon").rglob("*.py") if writes.search(path.read_text())}
    found.remove(ROOT / "hwmon/counting/calls/trace.py")  # It writes hwmon's own trace file.
    parts = ("editor.py", "borrow/task.py", "transfers/frame.py")  # The last two work for the first.
    assert found == {ROOT / "hwmon/kernel" / part for part in parts}
