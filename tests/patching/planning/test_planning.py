"""What is found in a piece, and what is declined. The code of both architectures is read on either."""

import functools
import platform

import pytest

from hwmon.symbols.code.instructions import disassemble
from hwmon.triggers.patch.planning import (
    CannotPatchError,
    entry_point,
    exits_of,
    is_plt,
    is_read_as_data,
    lazy_resolver_slot,
    piece_at,
    plan_windows,
)
from hwmon.triggers.patch.stubs import OutOfReachError, aarch64, x86_64

ARM = "gcc" if platform.machine() == "aarch64" else "aarch64-linux-gnu-gcc"
x86_only = pytest.mark.hardware("x86-64")


class Program:
    def __init__(self, binary):
        self.binary = binary
        self.addresses = {symbol.name: symbol.address for symbol in binary.functions([""])}

    def piece(self, name):
        return piece_at(self.binary, self.addresses[name])

    def exits(self, name):
        return exits_of(self.binary, self.piece(name))

    def steps(self, name):
        start, end = self.piece(name)
        return [step.address for step in disassemble(self.binary, start, end - start)]

    def plan(self, name, *indexes, keep=()):
        """With a point at each of those instructions."""
        points = frozenset(self.steps(name)[index] for index in indexes)
        return plan_windows(self.binary, self.piece(name), points, frozenset(keep))


@pytest.fixture
def program(build, files):
    def program(source, *flags, compiler=None):
        path = str(build(source, "-w", *flags, compiler=compiler))
        return Program(files.open(path, path))

    return program


@pytest.fixture(params=[pytest.param("x86-64", marks=x86_only)])
def cases(program):
    return program("patching/cases.s", "-Wl,-z,notext")


@pytest.fixture
def arm_cases(program):
    return program("patching/arm_cases.s", "-march=armv8.5-a", compiler=ARM)


@pytest.mark.parametrize(
    "way",
    [
        "a_short_jump",
        "a_long_jump",
        "a_branch",
        "a_call",
        "a_pointer",
        "its_address",
        "a_table",
        "a_symbol",
        "an_exception",
        "a_tracer",
    ],
)
def test_no_jump_covers_a_place_that_is_entered(cases, way):
    assert cases.plan("entered_by_nothing", 0)
    with pytest.raises(CannotPatchError, match="no jump fits at its entry at 0x"):
        cases.plan(f"entered_by_{way}", 0)


def test_a_tight_loop_gets_no_jump_if_there_is_another_way(cases):
    top, *_, last_branch = cases.steps("loop_with_room")[2:-1]
    moved = (step.address for window in cases.plan("loop_with_room", 0, -1) for step in window.moved)
    assert not any(top <= address <= last_branch for address in moved)


def test_a_tight_loop_that_needs_a_jump_is_copied_whole(cases):
    steps = cases.steps("loop_without_room")
    moved = {s.address: s.is_copy for window in cases.plan("loop_without_room", -1) for s in window.moved}
    assert moved == {steps[2]: True, steps[3]: False, steps[4]: False, steps[5]: False}
    watched = cases.plan("loop_without_room", -1, keep=[steps[2]])
    assert not any(step.is_copy for window in watched for step in window.moved)


def test_a_kept_address_is_not_covered(cases):
    kept = cases.steps("entered_by_nothing")[2]
    ((usual,), careful) = (cases.plan("entered_by_nothing", 0, keep=keep) for keep in ([], [kept]))
    assert usual.start < kept < usual.end
    assert not any(window.start < kept < window.end for window in careful)
    assert careful[0].jump_at > kept  # a hole


def test_beside_an_unbounded_jump_only_the_prologue_and_epilogue_share_a_window(cases):
    body = cases.steps("computes_a_label")[2:-2]
    assert len(cases.plan("computes_a_label", 0)[0].moved) == 2
    windows = cases.plan("computes_a_label", 6)
    assert [at for at in body for window in windows if window.start < at < window.end] == []


@pytest.mark.parametrize("index", [1, 3], ids=["call", "system call"])
def test_a_call_stays_in_place_if_its_probes_can_go_before_it(cases, index):
    (window,) = cases.plan("calls", index)
    assert window.end == window.moved[-1].address == cases.steps("calls")[index]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("has_a_string", "data among its instructions"),
        ("jumps_over_data", "data among its instructions"),
        ("undecodable", "cannot decode"),
        ("retpoline", "retpoline"),
        ("restartable", "restartable sequence"),
        ("leaves_a_handler", "signal handlers"),
        ("relocated", "text relocations"),
        ("across_pages", "no jump fits"),
    ],
)
def test_declined(cases, name, reason):
    with pytest.raises(CannotPatchError, match=reason):
        cases.exits(name)
        cases.plan(name, 0)


def test_a_jump_whose_destination_cannot_be_passed_on(cases):
    with pytest.raises(CannotPatchError, match=r"its jmp instruction at \w+ cannot be moved"):
        cases.plan("jumps_oddly", 1)


def test_a_damaged_unwind_table_is_a_reason(cases, files, scratch):
    elf, path = cases.binary.elf, scratch / "damaged"
    data = bytearray(elf.contents.read(0, elf.contents.size))
    data[elf.sections[".eh_frame"].offset + 4] = 99
    path.write_bytes(data)
    with pytest.raises(CannotPatchError, match="damaged is truncated or corrupt"):
        piece_at(files.open(str(path), str(path)), cases.addresses["main"])


def test_ends_of_pieces(cases):
    assert cases.exits("runs_on").leads_to == (cases.addresses["never_returns"],)
    assert cases.exits("never_returns") == ((), (), ())
    assert cases.exits("computes_a_label").jumps == ()
    assert cases.exits("forgets_its_epilogue").jumps == (cases.steps("forgets_its_epilogue")[-1],)


def test_arm64_instructions_that_stay(arm_cases):
    assert entry_point(arm_cases.binary, arm_cases.addresses["main"]) == arm_cases.steps("main")[1]
    assert len(arm_cases.plan("atomic", 0, 5, 6, 7)) == 4
    declined = [("main", 0, "bti"), ("main", 1, "svc"), *(("atomic", n, "atomic") for n in (1, 2, 3, 4))]
    declined += [("has_a_literal", 0, "seems to read or copy"), ("leaves_a_handler", 0, "signal")]
    for name, index, reason in declined:
        with pytest.raises(CannotPatchError, match=reason):
            arm_cases.plan(name, index)


def test_stubs_out_of_reach(cases, arm_cases):
    for machine, windows, reach in (
        (x86_64, cases.plan("main", 0), 1 << 31),
        (aarch64, arm_cases.plan("atomic", 0), 1 << 27),
    ):
        assemble = functools.partial(machine.assemble, windows, {windows[0].start: [7, 1 << 30]}, (), 0)
        assert len(assemble(reach // 2, reach // 2).code) == len(assemble(reach // 4, reach // 4).code)
        with pytest.raises(OutOfReachError):
            assemble(2 * reach, 2 * reach)
    with pytest.raises(OutOfReachError):  # Only arm64 has a slot.
        assemble(0, 2 * reach)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        pytest.param("g++", "-O2 -s -rdynamic", marks=x86_only),
        pytest.param("g++", "-O2 -fno-pie -no-pie", marks=x86_only),
        pytest.param("clang++", "-O2 -fuse-ld=lld", marks=x86_only),
        (ARM.replace("gcc", "g++"), "-O2"),
    ],
)
def test_exits_of_compiled_code(program, compiler, flags):
    flows = program("patching/flows.cpp", *flags.split(), compiler=compiler)
    binary = flows.binary
    assert set(flows.exits("tail_call").leads_to) == {flows.addresses["twice"], flows.addresses["thrice"]}
    assert len(flows.exits("indirect_tail_call").jumps) == 1
    assert flows.exits("switches").jumps == ()
    (stub,) = (piece_at(binary, target) for target in flows.exits("tail_call_to_library").leads_to)
    assert is_plt(binary, stub) and not is_plt(binary, flows.piece("twice"))
    assert stub.end - stub.start == 16 and len(exits_of(binary, stub).jumps) == 1
    table = binary.elf.sections.get(".got.plt") or binary.elf.sections[".got"]
    assert 16 <= lazy_resolver_slot(binary) - table.address < table.size


@x86_only
@pytest.mark.parametrize("flags", ["-O2", "-O2 -fno-pie -no-pie"])
def test_a_cold_part_that_only_a_table_leads_to(program, flags):
    flows = program("patching/flows.cpp", *flags.split(), compiler="g++")
    cold = flows.piece("switches.cold")
    assert (
        len([target for target in flows.exits("switches").leads_to if cold.start <= target < cold.end]) >= 2
    )


@pytest.mark.parametrize("compiler", dict.fromkeys(["gcc", "clang", ARM]))
@pytest.mark.parametrize("flags", ["-O0", "-O1 -fno-pie -no-pie", "-O2", "-O2 -fPIC -shared -fno-plt"])
def test_code_that_is_read(program, compiler, flags):
    reads = program("patching/reads.c", *flags.split(), compiler=compiler)
    names = [name for name in reads.addresses if name.startswith(("read_", "only_"))]
    assert len(names) == 15
    if "-shared" in flags or (compiler == ARM and flags == "-O0"):
        names.remove("read_through_a_variable")  # A pointer to the pointer is not followed.
    found = {name: is_read_as_data(reads.binary, reads.piece(name)) for name in names}
    assert found == {name: name.startswith("read_") for name in names}


def test_an_address_is_not_followed_past_a_call_that_never_returns(cases):
    assert not is_read_as_data(cases.binary, cases.piece("held_at_a_last_call"))
    assert is_read_as_data(cases.binary, cases.piece("read_in_a_loop_after_a_call"))


def test_bytes_that_only_look_like_a_branch_into_a_function_are_no_way_in(cases):
    assert cases.plan("entered_by_chance_bytes", 0)


@pytest.mark.parametrize("compiler", dict.fromkeys(["gcc", ARM]))
@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O1 -static"])
def test_program_that_copies_and_moves_a_function(program, compiler, flags):
    own = program("safety/own_code.c", *flags.split(), compiler=compiler)
    with pytest.raises(CannotPatchError, match="seems to read or copy"):
        own.plan("work", 0)
    assert own.plan("main", 0)
