"""perf's event tables, from Debian's packages of Linux's source. They are fetched once, into build/."""

import subprocess
import tempfile

from tests.building import made_once
from tests.support import ROOT, need, need_program


def fetch(version):
    """tools/perf/pmu-events/arch of that version."""
    package = f"linux-source-{version}"
    return made_once(ROOT / "build" / "linux" / package, lambda folder: _download(package, folder))


def _download(package, folder):
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        got = subprocess.run([need_program("apt-get"), "download", package], cwd=work, capture_output=True)
        need(got.returncode == 0, f"apt cannot fetch {package}: {got.stderr.decode()}")
        source = f"dpkg-deb --fsys-tarfile *.deb | tar -xO ./usr/src/{package}.tar.xz"
        unpack = f'{source} | tar -xJ -C "$0" --strip-components=5 {package}/tools/perf/pmu-events/arch'
        subprocess.run(["sh", "-c", unpack, folder], check=True, cwd=work)
