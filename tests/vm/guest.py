"""Boot the guest with a copy of this checkout, and compile programs for it while it runs pytest."""

import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.building import compile_program
from tests.support import ROOT
from tests.vm import messages, system

QEMU = "qemu-system-aarch64"
CROSS = "aarch64-linux-gnu-"

# Instructions are counted only under -icount, and exactly only on one CPU.
_MACHINE = "-accel tcg -M virt -cpu neoverse-n1 -smp 1 -icount shift=0 -m 2G"
_DEVICES = "-nic none -display none -monitor none -serial stdio -no-reboot"
# Debian's default of 3 would refuse an ordinary user everything; 2 is the kernel's own.
_KERNEL_OPTIONS = (
    "console=ttyAMA0 quiet panic=-1 mitigations=off "
    "sysctl.kernel.perf_event_paranoid=2 sysctl.kernel.yama.ptrace_scope=1"
)
_PYTEST_OPTIONS = ["-p", "no:cacheprovider", "-p", "no:faulthandler", "--color=no", "--tb=short"]


def run(base, arguments, time_limit):
    """Run pytest in the guest. Returns what went wrong, or None."""
    failure = f"The guest stopped before pytest had finished; it is given {time_limit} s."

    def finish(status, passed):
        nonlocal failure
        if status:
            failure = f"pytest ended with status {status} in the guest."
        else:
            failure = None if passed else "No test ran in the guest."

    with tempfile.TemporaryDirectory(dir=system.CACHE) as name:
        programs = Path(name, "programs")
        programs.mkdir()
        initramfs = _initramfs(Path(name), base, programs, arguments)
        handlers = {"compile": lambda *request: _compile(programs, *request), "finish": finish}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "errors": "replace"}
        with subprocess.Popen(_qemu_command(base.kernel, initramfs, programs), **pipes) as qemu:
            watchdog = threading.Timer(time_limit, qemu.kill)
            watchdog.start()
            try:
                messages.serve(qemu.stdout, qemu.stdin, handlers)
            finally:
                watchdog.cancel()
                qemu.kill()
    return failure


def _qemu_command(kernel, initramfs, programs):
    shared = str(programs).replace(",", ",,")
    return [
        *(QEMU, *_MACHINE.split(), *_DEVICES.split()),
        *("-kernel", kernel, "-initrd", initramfs, "-append", _KERNEL_OPTIONS),
        *("-fsdev", f"local,id=programs,path={shared},security_model=none,readonly=on"),
        *("-device", "virtio-9p-device,fsdev=programs,mount_tag=programs"),
    ]


def _initramfs(work, base, programs, arguments):
    """The system, then this checkout at the path that it has here, so that both sides name files alike."""
    root = work / "root"
    checkout = root / ROOT.relative_to("/")
    for name in ("hwmon", "tests", "examples"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", checkout)
    system.precompile(checkout / "hwmon", "-s", root, "-p", "/")
    shutil.copy(Path(__file__).with_name("init"), root)
    (root / "settings").write_text(
        f"export PYTHONPATH={shlex.quote(str(ROOT))}\n"
        f"export HWMON_NO_SKIP={shlex.quote(os.environ.get('HWMON_NO_SKIP', ''))}\n"
        f"PROGRAMS={shlex.quote(str(programs))}\n"
        f"set -- {shlex.join([*_PYTEST_OPTIONS, *arguments])}\n"
    )
    initramfs = work / "initramfs"
    with open(initramfs, "wb") as archive:
        for part in base.archives:
            archive.write(part.read_bytes())
        archive.flush()
        system.pack(root, archive)
    return initramfs


def _compile(programs, source, flags, compiler):
    try:
        return str(compile_program(programs, Path(source), tuple(flags), CROSS + compiler))
    except subprocess.CalledProcessError:
        return None
