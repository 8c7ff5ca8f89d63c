"""What `make generated` writes is as its sources are now."""

import subprocess
import sys

from hwmon.kernel.built import _index
from tests.support import ROOT, need, need_program
from tools import generate_machine_code
from tools.generate_machine_code import KERNEL

STALE = "run make generated"


def test_ffi_module_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools" / "generate_ffi.py", tmp_path / "ffi.py"], check=True)
    assert (tmp_path / "ffi.py").read_text() == (KERNEL / "_ffi.py").read_text(), STALE


def test_layout_module_is_current(tmp_path):
    generate_machine_code.build_layout(tmp_path)
    for name in ("_layout.py", "runtime_types.py"):
        assert (tmp_path / name).read_text() == (KERNEL / "built" / name).read_text(), STALE


def test_machine_code_was_built_from_these_sources():
    assert generate_machine_code.digest_of_sources() == _index.SOURCES, STALE


def test_machine_code_builds_without_a_warning_and_is_current(tmp_path):
    need_program("clang")
    need_program("ld.lld")
    generate_machine_code.build_code(tmp_path)
    need(
        generate_machine_code.compiler_version() == _index.COMPILER,
        "another clang chooses other instructions",
    )
    fresh = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    kept = {path.name: path.read_bytes() for path in (KERNEL / "built").glob("*.bin")}
    kept["_index.py"] = (KERNEL / "built" / "_index.py").read_bytes()
    assert sorted(name for name in fresh | kept if fresh.get(name) != kept.get(name)) == [], STALE
