"""Functions that come and go with libraries, and those that the loader chooses."""

import os

import pytest

from hwmon.kernel import procfs
from tests.support import each_way_of_counting, total


@pytest.fixture
def plugins(build):
    """The arguments that load first, second, first."""
    first, second = (
        build("triggers/plugin.c", "-shared", "-fPIC", f"-DNAME={name}") for name in ("aaa", "bbb")
    )
    return [build("triggers/plugins.c"), first, "aaa", second, "bbb", first, "aaa"]


def test_only_the_named_plugins_calls_count(measure, plugins, engine):
    run = measure("-f", "aaa", "--engine", engine, *plugins)
    assert len(set(run.stdout.split())) == 1, (
        "the plugins must share one address for this test to mean anything"
    )
    assert (run.status, total(run.region)) == (0, (2, 20, "counted"))


def test_plugin_loaded_after_the_attach(start, attach, plugins, engine):
    target = start(*plugins, env={**os.environ, "WAIT": "1"})
    hwmon = attach(target, "-f", "bbb", "--engine", engine)
    target.tell()
    assert total(hwmon.finish().region) == (1, 10, "counted")
    assert target.finish().status == 0


@pytest.mark.parametrize("linking", [(), ("-static",)])
def test_ifunc_counts_the_implementation(measure, build, engine, linking):
    run = measure("-f", "work", "--engine", engine, build("triggers/ifunc.c", *linking))
    assert (run.stdout, total(run.region)) == ("done\n", (3, 30, "counted"))
    assert [site["symbol"] for site in run.region["sites"]] == ["chosen"]


def test_ifunc_is_resolved_in_a_target_that_is_blocked_in_a_call(start, attach, build, engine):
    target = start(build("triggers/ifunc.c"), "wait")
    hwmon = attach(target, "-f", "work", "--engine", engine)
    target.tell()
    assert total(hwmon.finish().region) == (3, 30, "counted")
    assert target.finish()[:2] == (0, "done\n")


@pytest.mark.parametrize("with_library", [False, True])
@each_way_of_counting
def test_musl(measure, build, engine, with_library):
    program = build("triggers/from_memory.c", compiler="musl-gcc")
    plugin = build("triggers/plugin.c", "-shared", "-fPIC", "-DNAME=aaa", compiler="musl-gcc")
    arguments = [plugin, "aaa"] if with_library else []
    assert total(measure("-f", "work", "--engine", engine, program, *arguments).region) == (2, 20, "counted")
    if with_library:
        assert total(measure("-f", "aaa", "--engine", engine, program, *arguments).region) == (
            1,
            10,
            "counted",
        )


@each_way_of_counting
def test_library_in_a_memfd(measure, build, engine, plugins, ordinary_user):
    command = build("triggers/from_memory.c"), *plugins[1:3], "memfd"
    run = measure("-f", "aaa", "--engine", engine, *command, **ordinary_user)
    assert total(run.region) == (1, 10, "counted")


@each_way_of_counting
def test_program_started_through_its_loader(measure, build, engine):
    loader = next(m.path for m in procfs.code_mappings(os.getpid()) if "/ld-" in m.path)
    run = measure("-f", "work", "--engine", engine, loader, build("triggers/from_memory.c"))
    assert total(run.region) == (2, 20, "counted")


@pytest.mark.parametrize("way", ["dlopen", "dlmopen"])
@pytest.mark.parametrize("is_a_dependency", [False, True])
@each_way_of_counting
def test_library_that_comes_again_after_a_failed_load(measure, build, engine, way, is_a_dependency):
    def plugin(name, *flags):
        return build("triggers/plugin.c", "-shared", "-fPIC", f"-DNAME={name}", *flags)

    library = plugin("bbb", "-Wl,--no-as-needed", plugin("aaa")) if is_a_dependency else plugin("aaa")
    lost = plugin("lost", "-Wl,-soname,libnowhere.so")
    broken = plugin("broken", "-Wl,--no-as-needed", lost)
    run = measure("-f", "aaa", "--engine", engine, build("triggers/loads.c"), way, library, broken)
    assert (run.status, total(run.region)) == (0, (2, 20, "counted"))
