"""CI leaves no test out unseen."""

import os
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT

SAMPLES = {
    "test_ways.py": """
import pytest
def test_passes(): pass
def test_skips(): pytest.skip("no reason")
def test_lacks_a_module(): pytest.importorskip("absent_module")
@pytest.mark.skipif(True, reason="no reason")
def test_is_marked(): pass
@pytest.mark.hardware("x86-64")
@pytest.mark.hardware("arm64")
def test_needs_two_machines(): pass
""",
    "test_whole_file.py": "import pytest; pytest.skip('no reason', allow_module_level=True)",
}


@pytest.mark.parametrize(
    ("setting", "outcome"),
    [("", "1 passed, 5 skipped"), ("1", "2 failed, 1 passed, 1 deselected, 2 errors")],
    ids=["allowed", "forbidden"],
)
def test_every_way_to_skip(tmp_path, setting, outcome):
    for name, text in SAMPLES.items():
        (tmp_path / name).write_text(text)
    options = "-q", "-p", "tests.skipping", "-o", "markers=hardware", "--continue-on-collection-errors"
    environment = os.environ | {"HWMON_NO_SKIP": setting, "PYTHONPATH": str(ROOT)}
    command = sys.executable, "-m", "pytest", *options
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(f"{outcome} in "), done.stdout


def test_a_guest_runs_each_file_that_needs_counters_or_arm64():
    selection = tomllib.loads((ROOT / "tests/vm/selection.toml").read_text())
    needs_a_guest = [
        str(path.relative_to(ROOT))
        for path in (ROOT / "tests").glob("*/**/test_*.py")
        if path.parent.name == "hardware" or re.search(r'hardware\("(arm64|counters)"\)', path.read_text())
    ]
    assert needs_a_guest and set(needs_a_guest) <= {name for names in selection.values() for name in names}
