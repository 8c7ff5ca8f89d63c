"""The editor's checked writes, and where it maps memory."""

import contextlib
import mmap
import resource

import pytest

from hwmon.kernel import procfs
from hwmon.kernel.arch import arch
from hwmon.kernel.editor import DeclinedError, Editor, FileCode, free_areas
from hwmon.kernel.libc import PAGE_SIZE
from hwmon.kernel.sandbox.calls import Call
from tests.safety.tracing import in_a_tracer, stop
from tests.support import Background, need_program, start_program

FILLER = bytes([4, 3, 2, 1])
STUBS = 512 << 10


@pytest.fixture
def target(build, started, request):
    target = started(Background(start_program(build("safety/interrupted.c", *getattr(request, "param", ())))))
    target.pc, target.redirected, target.filler = (int(at, 16) for at in target.expect("at").split()[1:])
    target.expect("ready")
    return target


@pytest.fixture
def editor(target):
    with contextlib.closing(Editor(target.pid, launched=True)) as editor:
        yield editor


def jumps_over_filler(target):
    code = procfs.mapping_at(procfs.mappings(target.pid), target.filler)
    places = range(target.filler, target.filler + 4 * 4000, 4)
    return [(at, FileCode(code.inode, code.offset_of(at), FILLER), b"jump") for at in places]


def test_jumps_are_written_and_taken_back(target, editor):
    jumps = jumps_over_filler(target)
    assert editor.check_jumps(target.pid, jumps) == {} and editor.read(target.filler, 4) == FILLER
    assert editor.write_jumps(target.pid, jumps) == {}
    assert editor.read(target.filler, 4 * 4001) == b"jump" * 4000 + FILLER
    assert not editor.replace_code(target.filler, b"else", FILLER)
    assert editor.replace_code(target.filler + 4, b"jump", FILLER)
    assert editor.read(target.filler, 8) == b"jump" + FILLER


@pytest.mark.parametrize("wrong", [{"code": b"else"}, {"inode": 1}, {"offset": 0}], ids=str)
def test_one_jump_that_is_declined_stops_all(target, editor, wrong):
    *jumps, (address, expected, wanted) = jumps_over_filler(target)
    declined = editor.write_jumps(target.pid, [*jumps, (address, expected._replace(**wrong), wanted)])
    assert list(declined) == [address]
    assert editor.read(target.filler, 4 * 4000) == FILLER * 4000


@pytest.mark.parametrize(("distance", "outcome"), [(0, "redirected\n"), (4, "returned\n")])
def test_signal_frame_is_found_from_an_alternate_stack(target, editor, distance, outcome):
    def redirect():
        sp = stop(target).registers()[arch.SP]
        for frame in editor.signal_frames(target.pid, sp):
            if frame.pc == target.pc + distance:
                editor.redirect_signal_frame(frame, target.redirected)

    in_a_tracer(redirect)
    target.tell()
    assert target.finish()[:2] == (0, outcome)


def test_area_goes_where_it_was_asked_for_or_else_nearby(target, editor):
    def map_twice():
        tracee, size = stop(target), 300 * PAGE_SIZE
        wanted = free_areas(target.pid, target.filler, size)[0] - size
        assert editor.map_area(tracee, target.filler, size, at=wanted) == wanted
        other = editor.map_area(tracee, target.filler, size, at=wanted)
        assert other != wanted and abs(other - target.filler) < arch.BRANCH_REACH
        editor.write_own(other + size - 4, b"ours")
        editor.forget_area(range(other, other + size))
        with pytest.raises(DeclinedError):
            editor.write_own(other, b"ours")

    in_a_tracer(map_twice)


@pytest.mark.parametrize("target", [["-no-pie"], ["-pie"]], indirect=True, ids=["fixed", "movable"])
def test_no_area_is_in_the_way_of_the_heap_or_the_stack(target):
    named = {mapping.path: mapping for mapping in procfs.mappings(target.pid)}
    heap, stack = named["[heap]"], named["[stack]"]
    in_the_way = range(heap.end, heap.end + (32 << 20)), range(stack.start - (8 << 20), stack.start)
    areas = [area for near in (target.filler, heap.end, stack.start) for area in free_areas(target.pid, near)]
    assert areas and not [area for area in areas if any(area in span for span in in_the_way)]


def map_as_a_thread_would(editor, tracee, size):
    with editor.borrow(tracee) as task:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        assert task.syscall(Call("mmap", (0, size, mmap.PROT_READ, flags, -1, 0))) > 0


@pytest.mark.parametrize("reach", [arch.BRANCH_REACH, 120 << 20], ids=["native", "short"])
@pytest.mark.parametrize("is_random", [True, False], ids=["random", "same"])
@pytest.mark.parametrize("linking", ["-no-pie", "-pie", "-static", "-static-pie"])
def test_there_is_room_while_other_threads_map_theirs(build, started, monkeypatch, linking, is_random, reach):
    wrapper = [] if is_random else [need_program("setarch"), "-R"]
    target = started(Background(start_program(*wrapper, build("safety/interrupted.c", linking))))
    near = int(target.expect("at").split()[-1], 16)
    target.expect("ready")
    monkeypatch.setattr(arch, "BRANCH_REACH", reach)

    def map_areas():
        editor, tracee = Editor(target.pid, launched=False), stop(target)
        offered = free_areas(target.pid, near, STUBS)
        map_as_a_thread_would(editor, tracee, 16 << 20)
        assert any(editor.map_area(tracee, near, STUBS, at=area) == area for area in offered)
        for _ in range(2):  # All that a branch can reach below the libraries.
            map_as_a_thread_would(editor, tracee, reach)
        assert abs(editor.map_area(tracee, near, STUBS) - near) < reach

    in_a_tracer(map_areas)


@pytest.mark.parametrize("target", [["-static-pie"]], indirect=True)
def test_no_area_is_in_the_way_of_a_stack_whose_limit_was_raised(target):
    _, most = resource.prlimit(target.pid, resource.RLIMIT_STACK)
    resource.prlimit(target.pid, resource.RLIMIT_STACK, (most, most))
    stack = next(mapping for mapping in procfs.mappings(target.pid) if mapping.path == "[stack]")
    lowest = target.filler if most == resource.RLIM_INFINITY else stack.end - most
    assert max(free_areas(target.pid, target.filler)) < lowest
