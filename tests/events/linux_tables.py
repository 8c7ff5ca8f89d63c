"""perf's event tables, from Debian's packages of Linux's source. They are fetched once, into build/."""

import fcntl
import subprocess
import tempfile
from pathlib import Path

from tests.support import ROOT, need, need_program

_CACHE = ROOT / "build" / "linux"


def fetch(version):
    """tools/perf/pmu-events/arch of that version."""
    package = f"linux-source-{version}"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with open(_CACHE / f"{package}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Other workers of pytest want it too.
        if not (_CACHE / package).exists():
            _download(package)
    return _CACHE / package


def _download(package):
    inside = f"{package}/tools/perf/pmu-events/arch"
    with tempfile.TemporaryDirectory(dir=_CACHE) as work:
        got = subprocess.run([need_program("apt-get"), "download", package], cwd=work, capture_output=True)
        need(got.returncode == 0, f"apt cannot fetch {package}: {got.stderr.decode()}")
        unpack = f"dpkg-deb --fsys-tarfile *.deb | tar -xO ./usr/src/{package}.tar.xz | tar -xJ {inside}"
        subprocess.run(unpack, shell=True, check=True, cwd=work)
        Path(work, inside).rename(_CACHE / package)
