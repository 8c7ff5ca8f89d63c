"""A contended lock has its name, the paths that waited for it, and those that held it."""

import pytest

MS = 1_000_000


@pytest.fixture
def locks(build):
    return build("waiting/locks.c", "-O2", "-g")


@pytest.mark.parametrize(
    ("kind", "name"),
    [("field", "cache"), ("heap", None), ("priority", "urgent"), ("read", "catalog"), ("write", "catalog")],
)
def test_the_locks_of_pthreads(measure, locks, kind, name):
    run = measure("-f", "take", locks, kind)
    (lock,) = run.report["locks"]
    assert lock["name"] == name and lock["address"] and lock["wait_ns"] > 200 * MS
    assert ";main;take;lock;" in ";".join(lock["waiters"][0]["path"])
    assert lock["holders"][0]["path"][-2:] == ["hold", "usleep"]
    assert 0.7 * lock["wait_ns"] < sum(holder["wait_ns"] for holder in lock["holders"]) <= lock["wait_ns"]


@pytest.mark.hardware("patching")
def test_a_holder_that_computes_is_sampled_and_never_stopped(measure, locks, ordinary_user):
    run = measure("-f", "take", "-f", "crunch", locks, "field", "computes", **ordinary_user)
    (lock,) = run.report["locks"]
    assert all("hold" in holder["path"] for holder in lock["holders"])
    assert "crunch" in lock["holders"][0]["path"] and lock["holders"][0]["wait_ns"] > 0.2 * lock["wait_ns"]
    assert run.report["regions"][1]["total"]["wall_split"]["hwmon"] < MS


def test_a_semaphore_has_no_holder(measure, locks):
    (lock,) = measure("-f", "take", locks, "semaphore").report["locks"]
    assert lock["name"] == "slots" and lock["wait_ns"] > 200 * MS and not lock["holders"]


def test_a_lock_that_is_free_is_not_listed(measure, locks):
    run = measure("-f", "take", locks, "free")
    assert run.report["locks"] == [] and run.region["total"]["wall_split"]["lock"] == 0


def test_a_static_program(measure, build):
    (lock,) = measure("-f", "take", build("waiting/locks.c", "-O2", "-static"), "field").report["locks"]
    assert lock["name"] == "cache" and "hold" in lock["holders"][0]["path"]


@pytest.mark.parametrize(("kind", "name"), [("field", "cache"), ("read", "catalog"), ("semaphore", "slots")])
def test_a_c_library_without_its_debug_file(measure, locks, kind, name):
    change = """
from hwmon.symbols.binary import Binary
Binary.tables = property(lambda binary: binary.own_tables)
"""
    (lock,) = measure("-f", "take", locks, kind, change=change).report["locks"]
    assert lock["name"] == name and bool(lock["holders"]) == (kind != "semaphore")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_cpp(measure, build, level):
    run = measure("-f", "take", build("waiting/guards.cpp", "-std=c++17", "-g", level))
    assert {lock["name"] for lock in run.report["locks"]} == {"shop::till", "shop::prices"}
    for lock in run.report["locks"]:
        assert lock["wait_ns"] > 100 * MS and "hold" in lock["holders"][0]["path"]


@pytest.mark.parametrize("flags", [("-g",), ("-O",)], ids=["debug", "release"])
def test_rust(measure, build, flags):
    """Its locks do not record who holds them."""
    run = measure("-f", "take", build("waiting/ledger.rs", *flags))
    assert {lock["name"] for lock in run.report["locks"]} == {"ledger::BALANCE", "ledger::RATES"}
    for lock in run.report["locks"]:
        assert (
            lock["wait_ns"] > 100 * MS
            and "ledger::take" in lock["waiters"][0]["path"]
            and not lock["holders"]
        )
    assert run.region["total"]["wall_split"]["condition"] > 100 * MS
