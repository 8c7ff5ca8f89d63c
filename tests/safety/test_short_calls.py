"""A stop of hwmon's does not shorten a write or a receive."""

import errno
import itertools
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from hwmon.kernel import editor, procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.ptrace import PTRACE_SINGLESTEP, StopKind, StopQueue, Tracee
from hwmon.kernel.transfers import placement
from hwmon.session.traced import seize
from tests.safety.tracing import in_a_tracer, next_stop
from tests.support import DEADLINE, status_field, total, wait_until, wait_until_untraced

WHOLE = 1 << 20
TIMEOUT_MS = 3000
EACH_CALL = pytest.mark.parametrize(
    "call",
    [
        *(f"{call} {file}" for call in ("write", "writev") for file in ("pipe", "tty", "unix", "tcp")),
        *(
            f"{call} {file}"
            for call in ("send", "sendmsg", "sendfile", "recv", "recvmsg")
            for file in ("unix", "tcp")
        ),
        *("sendmsg unix descriptor", "sendmmsg datagram", "recvmmsg datagram"),
        *("writev pipe sandbox", "write unix sandbox", "recv unix sandbox"),
    ],
)
BOTH_WAYS = pytest.mark.parametrize("call", ["checked pipe", "recv unix"])


class Transfer:
    """Drives safety/transfers.c, which may be hwmon's command."""

    def __init__(self, process):
        self.process, self.pid, self.tid = process, process.pid, None

    def begin(self):
        self.process.tell("begin")
        self.tid = int(self.process.expect("begun").split()[1])
        self.wait_until_blocked()

    def wait_until_blocked(self):
        wait_until(lambda: status_field(self.tid, "State") in ("S", None), "the call blocks or has returned")

    def do(self, *commands):
        for command in commands:
            self.process.tell(command)
            self.process.expect(f"did {command}")
            self.wait_until_blocked()

    def end(self):
        self.process.tell("end")
        outcome = json.loads(self.process.expect("result"))
        assert not outcome["damaged"]
        return outcome

    def assert_whole(self):
        self.do("all")
        outcome = self.end()
        assert (outcome["result"], outcome["error"], outcome["sigpipes"]) == (WHOLE, 0, 0)


@pytest.fixture
def transfer(start, build):
    return lambda call: Transfer(start(build("safety/transfers.c"), *call.split()))


def stop_and_leave(attach, target):
    """The call blocks before hwmon comes, and still does when it has gone."""
    target.begin()
    attach(target, "-f", "work").end()
    target.wait_until_blocked()


@EACH_CALL
def test_attach_signal_and_leaving(transfer, attach, call):
    target = transfer(call)
    target.begin()
    hwmon = attach(target, "-f", "work")
    target.do("ignored", "some", "ignored")
    hwmon.end()
    target.assert_whole()


@BOTH_WAYS
def test_call_ends_while_attached(transfer, attach, call, engine):
    target = transfer(call)
    target.begin()
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.assert_whole()
    assert total(hwmon.end().region)[0] == 2


@BOTH_WAYS
def test_call_begins_while_attached(transfer, attach, call, engine):
    target = transfer(call)
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.begin()
    hwmon.end()
    target.assert_whole()


def test_counting_without_a_function(transfer, attach):
    target = transfer("write pipe")
    target.begin()
    hwmon = attach(target, "--follow-pthread")
    assert status_field(target.tid, "TracerPid") != "0"
    hwmon.end()
    target.assert_whole()


@pytest.mark.parametrize(
    ("call", "before"),
    [
        ("checked pipe", []),
        ("recv unix", []),
        # hwmon restarts this one, and so has the thread stop at the call's exit.
        ("recv unix patient empty", ["ignored", "some"]),
    ],
    ids=["write", "receive", "restarted"],
)
def test_later_patch(launch, build, call, before, engine):
    plugin = build("safety/transfer_plugin.c", "-shared", "-fPIC")
    hwmon = launch("-f", "in_plugin", "--engine", engine, build("safety/transfers.c"), *call.split())
    hwmon.expect("ready")
    target = Transfer(hwmon)
    target.begin()
    target.do(*before, plugin)
    target.assert_whole()
    assert total(hwmon.finish().region)[0] == 1


@pytest.mark.parametrize("function", ["transfer", "write"])
def test_function_that_makes_the_call_is_measured(transfer, attach, function, engine):
    """Jumps and traps then come and go around the place that the call returns to."""
    target = transfer("write pipe")
    hwmon = attach(target, "-f", function, "--engine", engine)
    target.begin()
    hwmon.end()
    attach(target, "-f", function, "--engine", engine).end()
    hwmon = attach(target, "-f", function, "--engine", engine)
    target.assert_whole()
    hwmon.end()


@BOTH_WAYS
@pytest.mark.hardware("patching")
def test_all_of_hwmon_is_killed(transfer, attach, call):
    target = transfer(call)
    target.begin()
    hwmon = attach(target, "-f", "work", "--engine", "patch")
    target.wait_until_blocked()
    guardian = int(status_field(target.tid, "TracerPid"))
    assert int(status_field(guardian, "PPid")) == hwmon.pid
    os.kill(guardian, signal.SIGKILL)
    hwmon.process.kill()
    wait_until_untraced(target.pid)
    target.assert_whole()


@pytest.mark.parametrize("is_attached", [True, False], ids=["attached", "left"])
@pytest.mark.parametrize("call", ["write pipe", "write pipe restart", "recv tcp restart"])
def test_handler_ends_the_call(transfer, attach, call, is_attached):
    target = transfer(call)
    target.begin()
    hwmon = attach(target, "-f", "work")
    target.do("some")
    if not is_attached:
        hwmon.end()
        target.wait_until_blocked()
    target.do("handled")
    outcome = target.end()
    assert WHOLE // 8 < outcome["result"] < WHOLE
    assert outcome["unwound"] or not is_attached


@pytest.mark.parametrize(
    ("call", "event", "error", "sigpipes"),
    [
        ("write pipe", "close", 0, 1),
        ("write unix", "close", None, 0),
        ("write tcp", "reset", errno.ECONNRESET, 0),
        ("writev tcp", "shutdown", 0, 0),
        ("sendfile tcp", "reset", None, 0),
        ("recv tcp", "reset", errno.ECONNRESET, 0),
        ("recv tcp", "close", 0, 0),
        ("write tcp sandbox", "reset", errno.ECONNRESET, 0),
    ],
)
def test_peer_goes_away(transfer, attach, call, event, error, sigpipes):
    outcomes = []
    for begin in (Transfer.begin, lambda target: stop_and_leave(attach, target)):
        begin(target := transfer(call))
        assert status_field(target.tid, "State") == "S" or "sandbox" in call
        target.do(event)
        outcomes.append(target.end())
    for outcome in outcomes:
        assert 0 < outcome["result"] < WHOLE and outcome["sigpipes"] == sigpipes
        assert error in (None, outcome["error"])


@pytest.mark.parametrize("call", ["send unix timeout", "recv tcp timeout"])
def test_timeout_is_kept(transfer, attach, call):
    target = transfer(call)
    hwmon = attach(target, "-f", "work")
    target.begin()
    began = time.monotonic()
    for part, step in ((0.45, lambda: target.do("ignored")), (0.55, hwmon.end)):
        wait_until(lambda due=began + part * TIMEOUT_MS / 1000: time.monotonic() > due, "the step is due")
        step()
    outcome = target.end()
    assert 0 < outcome["result"] < WHOLE and TIMEOUT_MS - 20 <= outcome["ms"] < 1.4 * TIMEOUT_MS


def test_process_stops_being_dumpable(start, attach, build, ordinary_user):
    target = Transfer(start(build("safety/transfers.c"), "write", "pipe", **ordinary_user))
    target.begin()
    hwmon = attach(target, "-f", "work", "--engine", "ring", **ordinary_user)
    target.do("private")
    assert hwmon.end().status == 0
    target.assert_whole()


@pytest.mark.parametrize("call", ["read", "pread", "readv", "getrandom", "sendfile"])
def test_call_that_never_sleeps(measure, build, call):
    assert measure(build("safety/busy_transfers.c"), call).stdout.split() == ["0"] * 3


@pytest.mark.parametrize(
    "reason",
    ["nonblocking-pipe", "nonblocking-socket", "dontwait", "sendfile-to-pipe", "end-of-file", "size-limit"],
)
def test_call_that_is_short_by_itself(measure, build, scratch, reason):
    program = build("safety/own_reasons.c")
    alone = subprocess.check_output([program, reason, scratch / "alone"], text=True, timeout=DEADLINE)
    assert 0 < int(alone) < WHOLE
    assert measure(program, reason, scratch / "traced")[:2] == (0, alone)


def test_python_writes_all_of_its_output(start, attach, engine):
    """It has one thread, so any call of hwmon's is made by the one that writes."""
    code = "import os; print('ready', flush=True); input(); os.write(1, bytes(1 << 20))"
    target = start(sys.executable, "-c", code)
    target.tell()
    first = target.process.stdout.read(1)
    attach(target, "-f", "getppid", "--engine", engine).end()
    assert len(first + target.finish().stdout.encode()) == WHOLE


def test_next_attach_sees_the_programs_own_call(transfer, attach):
    target = transfer("write pipe")

    def look():
        seize.seize_all(target.pid, seized := {}, StopQueue())
        registers = seized[target.tid].registers()
        assert [registers[arch.SP], registers[arch.PC]] == own_place
        for tracee in seized.values():
            tracee.detach()

    target.begin()
    own_place = procfs.system_call(target.tid)[-2:]
    attach(target, "-f", "work").end()
    target.wait_until_blocked()
    in_a_tracer(look)
    target.assert_whole()


@pytest.mark.parametrize("call", ["checked pipe", "sendmsg tcp", "recvmsg unix"])
def test_stream_of_ignored_signals(transfer, attach, call):
    """One comes with each piece that the peer moves, so at any point of the rest."""
    target = transfer(f"{call} signals")
    attach(target, "-f", "work")
    for _ in range(5):
        target.begin()
        target.assert_whole()


def test_thread_is_taken_out_at_every_instruction(transfer):
    target = transfer("checked unix")

    def stop_after(steps):
        """Returns False if the routine has fewer."""
        tracee = Tracee(target.tid, StopQueue())
        tracee.seize(stop_at_exit=False)
        arch.interrupt(tracee)
        assert next_stop()[1].kind is StopKind.PAUSED
        own = tracee.registers().tolist()
        assert editor.keep_call_whole(tracee).take(0, is_leaving=False)
        rest, tracee.rest_of_call = tracee.rest_of_call, None
        target.process.tell("all")
        for _ in range(steps):
            tracee.run_to_stop(PTRACE_SINGLESTEP)
            tracee.pause_again()  # A step straight after one over popf would leave the trap flag set.
        is_inside = placement.routine_around(tracee, tracee.registers())
        tracee.rest_of_call = rest
        now = tracee.registers()
        assert (now[arch.PC], now[arch.SP]) == (own[arch.PC], own[arch.SP])
        tracee.detach()
        return is_inside

    def stop_after_each():
        for steps in itertools.count():
            target.begin()
            is_inside = stop_after(steps)
            assert target.end()["result"] == WHOLE
            if not is_inside:
                break
        assert steps > 30

    in_a_tracer(stop_after_each)
