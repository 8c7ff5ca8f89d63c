import runpy
import subprocess
import sys

from tests.support import ROOT, need_program

RUNTIME = ROOT / "hwmon" / "kernel" / "runtime"


def test_ffi_module_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools" / "generate_ffi.py", tmp_path / "ffi.py"], check=True)
    assert (tmp_path / "ffi.py").read_text() == (ROOT / "hwmon/kernel/_ffi.py").read_text(), (
        "run make generated"
    )


def test_runtime_is_current(tmp_path):
    """Another release of the compiler may choose other instructions for the same source."""
    need_program("clang")
    subprocess.run([sys.executable, ROOT / "tools" / "generate_runtime.py", tmp_path], check=True)
    kept, fresh = (runpy.run_path(folder / "_built.py") for folder in (RUNTIME, tmp_path))
    compared = ["SOURCES", "LAYOUT", *(["MACHINES"] if kept["COMPILER"] == fresh["COMPILER"] else [])]
    assert [name for name in compared if kept[name] != fresh[name]] == [], "run make generated"
    assert (tmp_path / "_layout.py").read_text() == (RUNTIME / "_layout.py").read_text(), "run make generated"
