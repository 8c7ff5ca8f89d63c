"""The guest's kernel and system: Debian's arm64 packages and PyPI's arm64 wheels, fetched once."""

import fcntl
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from tests.support import ROOT
from tests.vm import apt

CACHE = ROOT / "build" / "vm"
HOST_PYTHON = "/usr/bin/python3"
"""It comes from the same release as the guest's, so it writes the same bytecode."""
KERNELS = {"6.1": "bookworm", "5.10": "bullseye"}
"""Each kernel's Debian release. The rest of the system is always of the host's release."""

_PACKAGES = [
    *("python3", "busybox-static", "libstdc++6", "libgomp1", "liblsan0", "libpfm4", "bash", "binutils"),
    *("coreutils", "dash", "grep", "linux-perf", "make", "strace", "util-linux", "xz-utils"),
]
_MODULES = ("9p", "virtio", "netfs", "fscache")
"""What it takes to see a directory of the host."""
_PLATFORMS = ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(24, 37))]


class System(NamedTuple):
    kernel: Path
    archives: list[Path]


def prepare(version):
    """The cached system with that kernel, built anew when its recipe or the project's dependencies change."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], "pytest", "pytest-timeout"]
    programs, modules = CACHE / "system.cpio", CACHE / f"modules-{version}.cpio"
    kernel = CACHE / f"vmlinuz-{version}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The guests of two kernels may start at once.
        _refresh(programs, _add_programs, requirements)
        _refresh(modules, _add_kernel, KERNELS[version], kernel)
    return System(kernel, [programs, modules])


def precompile(directory, *options):
    """The guest would take minutes over it. Hashes stay valid where an archive changes the times."""
    mode = "--invalidation-mode=unchecked-hash"
    subprocess.run([HOST_PYTHON, "-m", "compileall", "-q", mode, *options, directory], check=True)


def pack(directory, archive):
    """Write a directory to an open file, in the format of an initramfs."""
    names = "\0".join(sorted(str(path.relative_to(directory)) for path in directory.rglob("*")))
    command = ["cpio", "--create", "--null", "--format=newc", "--owner=0:0", "--quiet"]
    subprocess.run(command, input=f"{names}\0".encode(), stdout=archive, cwd=directory, check=True)


def _refresh(archive, fill, *arguments):
    """Unless the archive is current, have `fill` make its contents."""
    code = Path(__file__).read_bytes() + Path(apt.__file__).read_bytes()
    recipe, stamp = (
        hashlib.sha256(code + repr(arguments).encode()).hexdigest(),
        archive.with_suffix(".recipe"),
    )
    if stamp.exists() and stamp.read_text() == recipe:
        return
    print(f"Building {archive}", flush=True)
    stamp.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        root = Path(work, "root")
        fill(root, apt.Apt(Path(work, "apt")), *arguments)
        with archive.open("wb") as file:
            pack(root, file)
    stamp.write_text(recipe)


def _add_programs(root, packages, requirements):
    packages.run("get", "-qq", "install", "--download-only", *_PACKAGES)
    packages.unpack_downloads(root)
    python = (root / "usr/bin/python3").readlink().name
    _install_wheels(requirements, python, root / "usr/local/lib" / python / "dist-packages")
    for library in (root / "usr/lib" / python, root / "usr/local/lib" / python):
        precompile(library, "-s", root, "-p", "/")


def _add_kernel(root, packages, release, kernel):
    packages.switch_to(release)
    description = packages.run("cache", "show", "linux-image-arm64")
    packages.run("get", "-qq", "download", re.search(r"^Depends:.*?(linux-image-\S+)", description, re.M)[1])
    packages.unpack_downloads(root)
    for module in list(root.glob("usr/lib/modules/**/*.ko*")):
        if not module.name.startswith(_MODULES):
            module.unlink()
    shutil.move(next(root.glob("boot/vmlinuz-*")), kernel)


def _install_wheels(requirements, python, target):
    subprocess.run(
        [
            *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"),
            *("--disable-pip-version-check", "--root-user-action=ignore", "--no-warn-conflicts"),
            *(f"--platform={platform}" for platform in _PLATFORMS),
            *(f"--python-version={python.removeprefix('python')}", f"--target={target}", *requirements),
        ],
        check=True,
    )
