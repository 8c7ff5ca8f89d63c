"""Run tests on Debian's arm64 kernel with QEMU's emulated PMU: python -m tests.vm [PYTEST ARGUMENT]..."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.vm import guest, system

_TIME_LIMIT = 3600
_NATIVE = os.uname().machine == "aarch64"
_HOST_PACKAGES = {
    guest.QEMU: "qemu-system-arm",
    f"{guest.CROSS}gcc": "gcc" if _NATIVE else "gcc-aarch64-linux-gnu",
    f"{guest.CROSS}g++": "g++" if _NATIVE else "g++-aarch64-linux-gnu",
    "cpio": "cpio",
    system.HOST_PYTHON: "python3",
}


def _selection(kernel):
    tests = tomllib.loads(Path(__file__).with_name("selection.toml").read_text())
    return ["--verbose", *tests["both"], *tests[kernel]]


def main():
    parser = argparse.ArgumentParser("python -m tests.vm", description=__doc__, allow_abbrev=False)
    parser.add_argument("--kernel", choices=system.KERNELS, default="6.1")
    options, for_pytest = parser.parse_known_args()
    if not shutil.which("apt-get"):
        return "The guest is made of Debian's packages, so it needs a Debian host or container."
    if missing := [package for program, package in _HOST_PACKAGES.items() if not shutil.which(program)]:
        return f"The guest needs more on this host. Run: apt-get install {' '.join(missing)}"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that QEMU ends too.
    os.umask(0o022)  # An ordinary user of the guest reads what is made here.
    try:
        base = system.prepare(options.kernel)
    except subprocess.CalledProcessError as error:
        return f"{error}\nThe guest is built from Debian's apt sources and from PyPI. Check both."
    return guest.run(base, for_pytest or _selection(options.kernel), _TIME_LIMIT)


sys.exit(main())
