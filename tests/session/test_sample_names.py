"""Samples in generated code and in the kernel, and triggers on functions that are no machine code."""

import os
import random
import sys
from pathlib import Path

import pytest

from hwmon.symbols.process.kernel_names import KernelNames
from hwmon.symbols.process.perf_map import CodeRanges, PerfMap
from tests.support import need_program

FIB = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) } fib(35)"


@pytest.fixture
def sample(measure):
    """Returns the run and its samples by function and object, and removes the target's map."""

    def sample(*arguments, **options):
        run = measure("--smpl-per-function", "--smpl-show-top", 1000, *arguments, **options)
        Path(f"/tmp/perf-{run.report['pid']}.map").unlink(missing_ok=True)
        return run, {(s["function"], s["object"]): s["samples"] for s in run.report["profile"]["hotspots"]}

    return sample


def test_a_map_that_is_written_at_the_end(sample, build, scratch):
    options = "-e", "page-faults", "--smpl-outfile", scratch / "stacks"
    _, found = sample(*options, build("session/generated.c"), "fresh")
    assert found["made up; \x1b[2J", "[jit]"] == 100
    assert "made up: " in (stacks := (scratch / "stacks").read_text()) and "\x1b" not in stacks


@pytest.mark.parametrize("kind", ["old", "fifo"])
def test_a_map_that_cannot_be_the_programs_is_ignored(sample, build, kind):
    run, found = sample("-e", "page-faults", build("session/generated.c"), kind)
    assert found["[unknown]", "[unknown]"] == 100 and "--perf-basic-prof" in run.note("unnamed-samples")


def test_node(sample, scratch):
    _, found = sample(need_program("node"), "--perf-basic-prof", "-e", FIB, cwd=scratch)
    assert "fib" in max((spot for spot in found if spot[1] == "[jit]"), key=found.get)[0]


def test_a_map_that_grows_and_is_written_anew(start, build):
    target = start(build("triggers/hot.c"), 1, 0)
    path, names = Path(f"/tmp/perf-{target.pid}.map"), PerfMap(target.pid)
    steps = {
        "10 8 a\n20 8 unfin": ("a", None),
        "10 8 a\n20 8 b\n": ("a", "b"),
        "0x20 0x8 a long name\n": (None, "a long name"),
    }
    try:
        for text, expected in steps.items():
            path.write_text(text)
            names.refresh()
            assert (names.name_at(0x17), names.name_at(0x20)) == expected
    finally:
        path.unlink()


@pytest.mark.parametrize("seed", range(20))
def test_the_last_range_wins_whatever_else_is_in_the_file(seed):
    dice, ranges, live = random.Random(seed), CodeRanges(), {}
    for number in range(60):
        start, size = dice.randrange(500), dice.randrange(30)
        noise = b"#" + dice.randbytes(20).replace(b"\n", b"")
        ranges.add_lines(b"%s\n%x %x f %d\n" % (noise, start, size, number))
        if span := range(start, start + size):
            live = {old: name for old, name in live.items() if not set(old) & set(span)} | {
                span: f"f {number}"
            }
    expected = {address: name for span, name in live.items() for address in span}
    assert [ranges.name_at(at) for at in range(540)] == [expected.get(at) for at in range(540)]


@pytest.mark.parametrize("seed", range(10))
def test_a_kernel_function_reaches_to_the_next_symbol(seed):
    dice, base = random.Random(seed), 0xFFFFFFFF81000000
    kinds = {at: dice.choice("tTd") for at in dice.sample(range(200), 30)}
    lines = [
        f"{base + at:x} {kind} {name}"
        for at, kind in kinds.items()
        for name in (f"_f{at}", f"f{at}.cold\t[m]")
    ]
    dice.shuffle(lines)
    names = KernelNames("\n".join(lines).encode())
    for at in range(210):
        start = max((start for start in kinds if start <= at < max(kinds)), default=None)
        assert names.name_at(base + at) == (f"f{start}" if kinds.get(start) in ("t", "T") else None)


def test_hidden_kernel_addresses_name_nothing():
    assert KernelNames(b"0000000000000000 T one\n0000000000000000 T two\n").name_at(1 << 63) is None


def test_kernel_functions(sample):
    symbols = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    if os.geteuid() != 0 or not int(symbols[-1][0], 16):
        pytest.skip("this user may not see the kernel")
    dd = "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=50"
    _, found = sample("-k", "-e", "task-clock", *dd)
    function, where = max(found, key=found.get)
    assert where == "[kernel]" and function in {symbol[2].partition(".")[0] for symbol in symbols}


@pytest.mark.parametrize("name", ["handler", "app.py:handler", "app.py:12"])
def test_a_python_function_cannot_be_a_trigger(measure, name):
    run = measure("-f", name, sys.executable, "-c", "def handler(): pass\nhandler()")
    assert run.status == 125 and "is Python code, it cannot be a trigger" in run.note("trigger-never-fired")
    assert "--smpl-outfile" in run.note("trigger-never-fired")


def test_a_compiled_program_gets_no_such_advice(measure, build):
    note = measure("-f", "handler", build("workers.c")).note("trigger-never-fired")
    assert "handler" in note and "cannot be a trigger" not in note
