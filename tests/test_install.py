"""Installed outside the checkout, hwmon does its main job."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support import ROOT, as_stress, need_program, run_hwmon, values


@pytest.fixture
def source(tmp_path):
    """A git repository of the files as they are now, committed or not."""
    directory = tmp_path / "source"
    shutil.copytree(ROOT / "hwmon", directory / "hwmon", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "scripts", directory / "scripts")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, directory)
    git = [need_program("git"), "-C", directory, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *command], check=True)
    return directory


def wheel_of(source):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    (wheel,) = (source / "dist").iterdir()
    assert wheel.name.startswith("hwmon_profiler-") and wheel.name.endswith("-py3-none-any.whl")
    return wheel


@pytest.mark.parametrize("requirement", [wheel_of, *as_stress("git+file://{}".format)], ids=["wheel", "git"])
def test_installed_copy(source, requirement, tmp_path, measure, build):
    target = tmp_path / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, requirement(source)], check=True)
    # With -S the editable install is out of sight, and only the dependencies come from this environment.
    environment = {**os.environ, "PYTHONPATH": f"{target}:{sysconfig.get_path('purelib')}"}
    command = [sys.executable, "-S", target / "bin" / "hwmon"]
    run = measure(
        "-f", "work", "-e", "page-faults", build("workers.c"), command=command, env=environment, cwd=tmp_path
    )
    assert values(run.region) == [100, 200, 300, 400]
    page = tmp_path / "page.html"
    assert run_hwmon("-o", page, "true", command=command, env=environment, cwd=tmp_path).status == 0
    assert "function sortBy" in page.read_text()  # The templates were installed too.
    script = f"trap '' PIPE; {target}/bin/hwmon -o /dev/null yes | head -1"
    piped = subprocess.run(
        ["sh", "-c", script], capture_output=True, text=True, env=environment, cwd=tmp_path
    )
    assert piped.stdout == "y\n" and "Broken pipe" in piped.stderr
