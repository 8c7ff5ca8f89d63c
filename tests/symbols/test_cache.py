"""What was learnt about a file is used again, and a cache in any state costs only time."""

import os
import random
import shutil
import stat
import subprocess

import pytest

from hwmon.symbols.cache import directory
from hwmon.symbols.cache.directory import CacheDirectory, chosen_directory
from tests.support import calling, need, total, values

COUNTS = [100, 200, 300, 400]
pytestmark = pytest.mark.hardware("patching")


def forbid_analysis():
    from hwmon.symbols.code import frames, mentions
    from hwmon.symbols.dwarf import linetable
    from hwmon.symbols.search import in_binary

    def fail(*_):
        raise AssertionError("a file was analysed")

    mentions.Mentions.__init__ = frames.FrameTable.__init__ = in_binary._find_functions = fail
    linetable.LineTable.__init__ = fail


def be_another_version():
    from hwmon.symbols.cache import facts

    facts.own_version = lambda: b"another"


@pytest.fixture
def cache(scratch):
    return scratch / "cache"


@pytest.fixture
def run(measure, cache):
    def run(*arguments, place=cache, **options):
        return measure(*arguments, env={**os.environ, "HWMON_CACHE_DIR": str(place)}, **options)

    return run


def entries(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


def lasting(run):
    """What two runs of one command have in common."""
    regions = [
        (region["name"], region["engine"], region["sites"], region["total"]["calls"])
        for region in run.report["regions"]
    ]
    return regions, run.note("inlined"), run.note("function-found"), run.note("no-debug-info")


@pytest.mark.parametrize("flags", [(), ("-g",)])
def test_a_second_run_analyses_nothing(run, build, flags):
    arguments = "-e", "page-faults", "-f", "program:*", build("symbols/shapes.c", "-O2", *flags)
    cold, warm = run(*arguments), run(*arguments, change=calling(forbid_analysis))
    assert cold.status == warm.status == 0, warm.stderr
    assert len(cold.report["regions"]) > 5 and lasting(warm) == lasting(cold)
    assert bool(cold.note("inlined")) == bool(flags)


def test_another_version_starts_cold(run, workers, cache):
    run(*workers)
    known = entries(cache)
    assert values(run(*workers, change=calling(be_another_version)).region) == COUNTS
    assert len(entries(cache)) == 2 * len(known)


def test_a_file_that_keeps_its_size_times_and_build_id_is_still_known_to_have_changed(run, scratch):
    source, program, link = scratch / "two.c", scratch / "two", "-Wl,--build-id=0x1234"
    functions = "void {}(void) {{ sum += 1; }}\nvoid {}(void) {{ sum += 2; sum *= 3; }}\n"
    sizes = []
    for names, calls in ((("aaa", "bbb"), 1), (("bbb", "aaa"), 2)):
        main = f"int main(void) {{ {names[0]}(); {names[1]}(); {names[1]}(); }}"
        source.write_text("volatile long sum;\n" + functions.format(*names) + main)
        subprocess.run(["gcc", link, source, "-o", scratch / "built"], check=True)
        program.write_bytes((scratch / "built").read_bytes())  # The inode stays too.
        program.chmod(0o755)
        os.utime(program, ns=(10**18, 10**18))
        sizes.append(program.stat().st_size)
        assert total(run("-e", "page-faults", "-f", "aaa", program).region)[0] == calls
    assert len(set(sizes)) == 1


def test_a_debug_file_that_comes_later_is_read(run, build, scratch):
    program, debug = scratch / "shapes", scratch / "shapes.debug"
    shutil.copy(build("symbols/shapes.c", "-O2", "-g"), program)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", program], check=True)
    debug.rename(scratch / "away")
    assert "inlined" not in run("-f", "program:*", program).codes
    (scratch / "away").rename(debug)
    assert "inlined" in run("-f", "program:*", program).codes


def test_a_copy_of_a_program_goes_by_its_own_path(run, workers, scratch):
    run(*workers)
    copy = shutil.copy(workers[-1], scratch / "copy")
    assert {site["object"] for site in run(*workers[:-1], copy).region["sites"]} == {str(copy)}


def flip_bits(paths, chance):
    for path in paths:
        data = bytearray(path.read_bytes())
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path.write_bytes(data)


def cut_short(paths, chance):
    for path in paths:
        os.truncate(path, chance.randrange(path.stat().st_size))


def exchange(paths, _):
    contents = [path.read_bytes() for path in paths]
    for path, data in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(data)


def put_other_things(paths, _):
    for path, make in zip(paths, (os.mkfifo, os.mkdir, lambda at: os.symlink("/dev/zero", at)), strict=False):
        path.unlink()
        make(path)


@pytest.mark.parametrize("damage", [flip_bits, cut_short, exchange, put_other_things])
def test_damage_costs_only_time(run, workers, cache, damage):
    run(*workers)
    assert len(entries(cache)) >= 2
    damage(entries(cache), random.Random(0))
    after = run(*workers)
    assert (after.status, after.stderr, values(after.region)) == (0, "", COUNTS)


@pytest.mark.parametrize("place", ["/proc/nowhere", "/dev/null", "/dev/null/below", ""])
def test_a_cache_that_cannot_be_had_costs_only_time(run, workers, place):
    after = run(*workers, place=place)
    assert (after.status, after.stderr, values(after.region)) == (0, "", COUNTS)


def test_many_ranks_share_it(launch, run, workers, cache):
    environment = {**os.environ, "HWMON_CACHE_DIR": str(cache)}
    ranks = [launch(*workers, env=environment) for _ in range(6)]
    assert [values(rank.finish().region) for rank in ranks] == 6 * [COUNTS]
    assert values(run(*workers, change=calling(forbid_analysis)).region) == COUNTS
    assert not [path for path in entries(cache) if path.suffix]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.rglob("*"))} == {0o700, 0o600}


def test_what_others_could_have_written_is_not_read(cache):
    store = CacheDirectory(str(cache))
    store.write({"entry": b"facts"})
    (path,) = entries(cache)
    assert store.read("entry") == b"facts"
    path.chmod(0o620)
    assert store.read("entry") is None
    need(os.geteuid() == 0, "only root can give a file away")
    path.chmod(0o600)
    os.chown(path, 65534, 65534)
    assert store.read("entry") is None


def test_nothing_is_written_through_a_planted_link(cache, scratch):
    cache.mkdir()
    (other := scratch / "other").mkdir(0o700)
    (cache / f"user-{os.geteuid()}").symlink_to(other)
    CacheDirectory(str(cache)).write({"entry": b"facts"})
    assert not list(other.iterdir())


def test_the_least_used_entries_go_and_the_users_own_files_stay(cache, monkeypatch):
    monkeypatch.setattr(directory, "MOST_BYTES", 3500)
    cache.mkdir()
    (cache / "thesis").write_bytes(bytes(10_000))
    store = CacheDirectory(str(cache))
    store.write(dict.fromkeys("abc", bytes(1000)))
    for age, path in enumerate(entries(cache)):
        os.utime(path, (age, age))
    assert store.read("a")
    store.write({"d": bytes(1000)})
    assert [path.name for path in entries(cache)] == ["thesis", "a", "c", "d"]


def test_where_it_is(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HWMON_CACHE_DIR", "")
    assert chosen_directory() == ""
    monkeypatch.delenv("HWMON_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "not/absolute")
    assert chosen_directory() == f"{tmp_path}/.cache/hwmon"
    monkeypatch.setenv("XDG_CACHE_HOME", f"{tmp_path}/xdg")
    assert chosen_directory() == f"{tmp_path}/xdg/hwmon"
    need(os.geteuid() == 0, "only root can give a directory away")
    os.chown(tmp_path, 65534, 65534)  # As sudo leaves HOME.
    assert chosen_directory() == ""
