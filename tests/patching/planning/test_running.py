"""Programs do the same with stubs in them, and each probe is called exactly when its instruction runs."""

import contextlib
import os
import platform
import random

import pytest

from hwmon.symbols.code.instructions import disassemble
from hwmon.triggers.patch.planning import CannotPatchError, entry_point, exits_of, is_plt, piece_at
from tests.patching.planning import tangles
from tests.patching.planning.host import Patch, pieces_of, run
from tests.support import as_stress, need_program

IS_X86 = platform.machine() == "x86_64"
x86_only = pytest.mark.hardware("x86-64")
PROTECTION = "-fcf-protection" if IS_X86 else "-mbranch-protection=standard"
BUILDS = ["g++ -O0", "g++ -O2"]
MORE_BUILDS = ["g++ -O1 -fno-pie -no-pie", f"g++ -O3 {PROTECTION} -fno-plt", "g++ -Os -fno-pie -no-pie"]
if IS_X86:
    BUILDS += [f"clang++ -O2 {PROTECTION} -fuse-ld=lld"]
    MORE_BUILDS += ["clang++ -O0 -fno-pie -no-pie", "clang++ -O2 -fbasic-block-sections=all -DSECTIONS"]
# The times that main calls each, directly or not.
CALLS = dict.fromkeys(("red_zone", "computed_goto", "catches", "throws", "cold_part", "sets_jump_unseen"), 22)
ROUNDS = int(os.environ.get("HWMON_TEST_ROUNDS", "3"))


@pytest.fixture(scope="session")
def host(build):
    return build("patching/host.c", "-shared", "-fPIC")


def address_of(binary, name):
    return next(symbol.address for symbol in binary.functions([name]) if symbol.name == name)


def some_instructions(binary, seed, share):
    generator = random.Random(seed)

    def choose(piece):
        steps = disassemble(binary, piece.start, piece.end - piece.start)
        return [step.address for step in steps[:200] if generator.random() < share]

    return choose


def assert_probes_match(patch, patched, stepped):
    assert (patched.status, patched.stdout) == (0, stepped.stdout)
    runs = {hex(point): stepped.at(point).runs for point in patch.points}
    assert {hex(point): patched.at(point).runs for point in patch.points} == runs
    for point in patch.jumps:
        assert patched.at(point).destinations == stepped.at(point).destinations, hex(point)
    for point in patch.returns:
        assert patched.at(point).returns_to == stepped.at(point).destinations, hex(point)


def assert_probes_see_the_program(binary, patched):
    """By answers that are known, since arm64 has no run to compare with."""
    leaf, caller = address_of(binary, "red_zone"), address_of(binary, "indirect_tail_call")
    at_returns = sum(patched.at(at).returns_to for at in exits_of(binary, piece_at(binary, leaf)).returns)
    assert patched.at(entry_point(binary, leaf)).returns_to == at_returns > 0
    for jump in exits_of(binary, piece_at(binary, caller)).jumps:
        callees = (address_of(binary, name) & 0xFFF for name in ("twice", "thrice"))
        assert patched.at(jump).destinations == 11 * sum(callees)


def closure(binary, address):
    pieces = [piece_at(binary, address)]
    for piece in pieces:
        found = {piece_at(binary, target) for target in exits_of(binary, piece).leads_to}
        pieces += found - set(pieces)
    return pieces


@pytest.mark.parametrize("command", [*BUILDS, *as_stress(*MORE_BUILDS)])
def test_compiled_code(build, files, host, command):
    compiler, *flags = command.split()
    # Bound at once, since the loader's own work would be most of the instructions to step through.
    program = build("patching/flows.cpp", "-w", "-Wl,-z,now", *flags, compiler=compiler)
    binary = files.open(str(program), str(program))
    plain = run([program], binary, stepping=IS_X86, preload=host)
    for share in (0, 0.15, 1):
        patch = Patch(binary).add_everything(some_instructions(binary, command, share))
        patched = run([program], binary, patch, preload=host)
        assert (patched.status, patched.stdout) == (0, plain.stdout)
        if IS_X86:
            assert_probes_match(patch, patched, plain)
    if "sections" not in command:  # which makes a piece of each block, most of them too small
        entries = {name: patched.at(entry_point(binary, address_of(binary, name))).runs for name in CALLS}
        assert entries == CALLS
        assert_probes_see_the_program(binary, patched)
        # It leaves by a return of its own, or from a handler in its cold part.
        pieces = [
            piece for piece in closure(binary, address_of(binary, "catches")) if not is_plt(binary, piece)
        ]
        assert sum(patched.at(at).runs for piece in pieces for at in exits_of(binary, piece).returns) == 22


@x86_only
@pytest.mark.parametrize("seed", [0, *as_stress(*range(1, ROUNDS))])
def test_tangled_code(build, files, host, scratch, seed):
    source = scratch / "tangle.s"
    source.write_text(tangles.program(seed))
    program = build(source, *(["-no-pie"] if seed % 2 else []))
    binary = files.open(str(program), str(program))
    stepped = run([program], binary, stepping=True, preload=host)
    sparse = Patch(binary)
    for piece in pieces_of(binary):
        with contextlib.suppress(CannotPatchError):
            sparse.try_more(piece, some_instructions(binary, piece.start, 0.1)(piece))
    for patch in (sparse, Patch(binary).add_everything(some_instructions(binary, seed, 0.3))):
        ways = {
            "none" if w.jump_at is None else "long" if w.jump_at == w.start else "short"
            for w in patch.windows
        }
        assert ways == {"long", "short", "none"}
        assert_probes_match(patch, run([program], binary, patch, preload=host), stepped)
        for share in (0.2, 0.5, 0.7, 0.8, 0.9, 0.97):
            assert run([program], binary, patch, share=share, preload=host)[:2] == (0, stepped.stdout)


WORKOUT = """
import decimal, json, locale, os, re, signal, threading, time
signal.signal(signal.SIGUSR1, lambda *_: print("signal"))
os.kill(os.getpid(), signal.SIGUSR1)
threads = [threading.Thread(target=lambda: json.loads(json.dumps([1.5, {"a": None}] * 99))) for _ in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(re.sub(r"(\\d)", r"<\\1>", f"{decimal.Decimal(2).sqrt()} {time.strftime('%c', time.gmtime(0))}"))
print(os.system("exit 3"), sorted(os.listdir("/proc/sys"), key=locale.strxfrm))
"""


def library_of_this_process(name):
    with open("/proc/self/maps") as maps:
        return next(line.split()[-1] for line in maps if f"/{name}" in line)


@pytest.mark.stress
@pytest.mark.parametrize("name", ["libc.so", "python3"])
def test_every_function_of_a_real_file(files, host, name):
    python = os.path.realpath(need_program("/usr/bin/python3"))
    path = python if name == "python3" else library_of_this_process(name)
    binary, command = files.open(path, path), [python, "-c", WORKOUT]
    patch = Patch(binary).add_everything()
    plain, patched = run(command, binary, preload=host), run(command, binary, patch, preload=host)
    assert (patched.status, patched.stdout) == (0, plain.stdout)
    assert len({window.piece for window in patch.windows}) > 0.9 * len(pieces_of(binary))
    assert sum(patched.at(point).runs > 0 for point in patch.points) > 300
