"""--simulate on a program that makes requests of its own to callgrind."""

import pytest

from hwmon.session.simulated.log import ValgrindLog
from tests.support import total

STORES = "L1-dcache-stores"
each_scope = pytest.mark.parametrize("scope", [("-f", "job"), ()], ids=["function", "whole-run"])


@pytest.fixture
def program(build):
    return build("simulated/requests.c", "-g")


@each_scope
@pytest.mark.parametrize("mode", ["dump", "dump-at", "start"])
def test_requests_that_lose_nothing(simulate, program, scope, mode):
    run = simulate(*scope, "-e", STORES, program, mode)
    calls, stores, status = total(run.region, STORES)
    assert (calls, status) == (4 if scope else None, "simulated")
    assert 400_000 <= stores < (401_000 if scope else 450_000) and len(run.region["threads"]) == 5


@each_scope
@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *[(mode, "ZERO_STATS") for mode in ("zero", "monitor")],
        *[(mode, "TOGGLE_COLLECT") for mode in ("toggle", "off")],
        *[(mode, "STOP_INSTRUMENTATION") for mode in ("stop", "pause")],
    ],
)
def test_requests_that_lose_counts_are_named(simulate, program, scope, mode, name):
    run = simulate(*scope, "-e", STORES, program, mode)
    _, stores, status = total(run.region, STORES)
    assert stores < 400_000 and status == "partial"
    assert f"CALLGRIND_{name}" in run.note("callgrind-requests") and "threads-merged" not in run.codes


def test_the_notes_advice_works(simulate, build):
    run = simulate("-f", "job", "-e", STORES, build("simulated/requests.c", "-g", "-DNVALGRIND"), "zero")
    assert total(run.region, STORES)[::2] == (4, "simulated")


def test_a_requested_dump_is_not_the_end_of_a_killed_program(simulate, program):
    run = simulate("-e", STORES, program, "killed")
    assert run.region["threads"][0]["counts"][STORES]["status"] == "partial"


def test_a_request_is_seen_after_many_for_memcheck_and_behind_a_shell(simulate, program):
    run = simulate("-e", STORES, "sh", "-c", f"{program} off 50000; true")
    assert "TOGGLE_COLLECT" in run.note("callgrind-requests")


def test_a_long_log_is_read_in_pieces_and_gives_its_space_back(scratch):
    log = ValgrindLog(path := scratch / "log")
    with path.open("wb", buffering=0) as file:
        file.write(b"client request: code 4d430002,  addr 0x0,  len 4\n" * 100_000 + b"--7--   Zeroing c")
        log.read_on()
        assert not log.requests and path.stat().st_blocks * 512 < path.stat().st_size / 2
        file.write(b"osts...\n==7== Goodbye\n")
    log.read_on()
    assert (log.requests, log.messages) == ({"CALLGRIND_ZERO_STATS"}, "Goodbye\n")
