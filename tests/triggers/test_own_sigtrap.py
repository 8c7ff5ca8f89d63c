"""A program's own use of SIGTRAP is as it would be without breakpoints."""

import ctypes
import os
import signal
import subprocess

import pytest

from tests.support import status_field, total, wait_until

SI_TKILL = -6
STOPPING = pytest.mark.parametrize("engine", ["ptrace", "software"])
"""The engines whose hits raise SIGTRAP."""
WAYS = ["handles", "ignores", "blocks-it", "blocks-all", "blocks-all-but-it"]


@pytest.mark.parametrize("way", WAYS)
def test_launched(measure, build, engine, way):
    program = build("triggers/own_sigtrap.c")
    alone = subprocess.check_output([program, way], text=True)
    run = measure("-f", "work", "--engine", engine, program, way)
    assert (run.status, run.stdout) == (0, alone)
    assert total(run.region)[0] == int(alone.split()[-1])


@pytest.mark.parametrize("way", ["ignores", "blocks-it"])
def test_attached(start, attach, build, engine, way):
    program = build("triggers/own_sigtrap.c")
    alone = subprocess.check_output([program, way], text=True)
    target = start(program, way, "wait")
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.tell()
    assert target.finish()[:2] == (0, alone)
    assert total(hwmon.finish().region)[0] == int(alone.split()[-1])


def test_sigtrap_is_handled_while_another_threads_hits_reset_the_handler(measure, build, engine):
    run = measure("-f", "work", "--engine", engine, build("triggers/own_sigtrap.c"), "blocks-all-meanwhile")
    assert (run.status, run.stdout) == (0, "handled 100\n")


def test_sigtrap_that_is_pending_at_the_attach_arrives_as_it_was_sent(start, attach, build):
    target = start(build("triggers/own_sigtrap.c"), "reports")
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status_field(target.pid, "State") == "T", "it stops")
    assert ctypes.CDLL(None).tgkill(target.pid, target.pid, signal.SIGTRAP) == 0
    attach(target, "-f", "work")
    target.process.send_signal(signal.SIGCONT)
    target.tell()
    assert target.finish()[:2] == (0, f"handled 1 code {SI_TKILL}\n")


COMPANY = pytest.mark.parametrize("company", [[], ["crowd"]], ids=["alone", "crowd"])


@COMPANY
def test_attach_inside_the_handler_leaves_sigtrap_unblocked_after_it(start, attach, build, engine, company):
    target = start(build("triggers/sigtrap_mask.c"), "waits-in-handler", *company)
    attach(target, "-f", "work", "--engine", engine)
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


@pytest.mark.parametrize("way", ["raises", "masks-in-handler"])
def test_sigtrap_is_unblocked_after_its_handler(measure, build, engine, way):
    run = measure("-f", "work", "--engine", engine, build("triggers/sigtrap_mask.c"), way)
    assert (run.status, run.stdout) == (0, "right\n")


@STOPPING
@pytest.mark.parametrize("way", ["raises", "masks-in-handler"])
def test_sigtrap_is_unblocked_after_its_handler_beside_anothers_hits(measure, build, engine, way):
    run = measure("-f", "work", "--engine", engine, build("triggers/sigtrap_mask.c"), way, "crowd")
    assert (run.status, run.stdout) == (0, "right\n")


def test_sigtrap_stays_blocked_inside_its_handler(measure, build, engine):
    run = measure("-f", "work", "--engine", engine, build("triggers/sigtrap_mask.c"), "checks-in-handler")
    assert (run.status, run.stdout) == (0, "right\n")


def test_sigtrap_that_is_pending_and_blocked_stays_so_at_a_hit(measure, build, engine):
    run = measure("-f", "work", "--engine", engine, build("triggers/sigtrap_mask.c"), "keeps-one-pending")
    assert (run.status, run.stdout) == (0, "right\n")
    assert total(run.region)[0] == 5 + 1 + 100 * 4


@STOPPING
@pytest.mark.parametrize("way", ["waits-for-raised", "waits-for-sent", "ignores-raised"])
def test_pending_sigtrap_without_a_handler_stays_pending_at_a_hit(measure, build, engine, way):
    run = measure("-f", "work", "--engine", engine, build("triggers/sigtrap_mask.c"), way)
    assert (run.status, run.stdout) == (0, "right\n")
    assert total(run.region)[0] == 5 + 100 * 4


@STOPPING
def test_pending_sigtrap_without_a_handler_kills_once_it_is_unblocked(measure, build, engine, scratch):
    run = measure("-f", "work", "--engine", engine, build("triggers/sigtrap_mask.c"), "dies", cwd=scratch)
    assert (run.status, run.stdout) == (128 + signal.SIGTRAP, "alive\n")


@STOPPING
@COMPANY
def test_sigtrap_that_is_raised_in_its_handler_waits_for_the_return(measure, build, engine, company):
    run = measure(
        "-f", "work", "--engine", engine, build("triggers/sigtrap_mask.c"), "raises-in-handler", *company
    )
    assert (run.status, run.stdout) == (0, "right\n")
    assert company or total(run.region)[0] == 21 + 100 * 4


@STOPPING
@pytest.mark.parametrize("following", [[], ["--follow-pthread"]], ids=["followed", "let-go"])
def test_child_has_the_handler_that_another_threads_hit_had_just_reset(measure, build, engine, following):
    program = build("triggers/sigtrap_mask.c")
    run = measure("-f", "work", "--engine", engine, *following, program, "forks", "crowd")
    assert (run.status, run.stdout) == (0, "right\n")


@pytest.mark.stress
@STOPPING
@pytest.mark.parametrize("company", [[], ["crowd-first"]], ids=["alone", "crowd"])
def test_attaching_and_leaving_while_it_raises_signals_nonstop(start, watch_briefly, build, engine, company):
    target = start(build("triggers/sigtrap_mask.c"), "nonstop", *company)
    for _ in range(int(os.environ.get("HWMON_TEST_ROUNDS", "10"))):
        run = watch_briefly(target.pid, "-f", "work", "--engine", engine)
        assert run.status == 0, run.stderr
    target.tell()
    assert target.finish()[:2] == (0, "right\n")
