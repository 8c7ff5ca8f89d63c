import itertools
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.support import (
    HWMON,
    PROGRAMS,
    ROOT,
    Background,
    Measuring,
    compile_program,
    need,
    need_program,
    read_report,
    run_hwmon,
    why_no_cpu_counters,
)

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

# A background job or nohup starts with these ignored, and every program under test would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)  # Still without effect here, but an exec resets a handler.


@pytest.fixture(scope="session", autouse=True)
def wide_screen():
    """Where a table splits or a note wraps depends on the figures. A test of the layout sets its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "1000")
        yield


@pytest.fixture(scope="session")
def public_directory():
    """A directory that an ordinary user can read, which pytest's own is not."""
    with tempfile.TemporaryDirectory(prefix="hwmon-test-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def scratch(public_directory):
    """An empty directory that any user can write."""
    path = Path(tempfile.mkdtemp(dir=public_directory))
    path.chmod(0o777)
    return path


@pytest.fixture(scope="session")
def build(public_directory):
    """build("name.c", "-O2") compiles a file of tests/programs, or any path, once per session."""
    directory = public_directory / "programs"
    directory.mkdir()

    def build(name, *flags, compiler=None):
        source = PROGRAMS / name
        compiler = compiler or {".cpp": "g++", ".f90": "gfortran"}.get(source.suffix, "gcc")
        return compile_program(directory, source, tuple(map(str, flags)), compiler)

    return build


@pytest.fixture
def measure(scratch):
    """measure("-f", "work", program) runs hwmon and returns a Run with the JSON report."""
    numbers = itertools.count()

    def measure(*arguments, **options):
        path = scratch / f"report{next(numbers)}.json"
        return run_hwmon("-o", path, *arguments, **options)._replace(report=read_report(path))

    return measure


@pytest.fixture
def started():
    """The background processes of a test, which are killed if it leaves them."""
    processes = []
    yield processes
    for background in processes:
        with background.process as process:
            process.kill()


@pytest.fixture
def start(started):
    """start(program, "wait") runs a program that says "ready", and returns once it has."""

    def start(*command, **options):
        started.append(Background(*command, **options))
        started[-1].expect("ready")
        return started[-1]

    return start


@pytest.fixture
def launch(started, scratch):
    """As `measure`, but hwmon runs in the background."""

    def launch(*arguments, **options):
        started.append(Measuring(scratch / f"background{len(started)}.json", *arguments, **options))
        return started[-1]

    return launch


@pytest.fixture
def attach(launch):
    """attach(target, "-f", "work") returns once hwmon is counting."""

    def attach(target, *arguments, **options):
        hwmon = launch("--verbose", "-p", target.pid, *arguments, **options)
        hwmon.expect("attached to", "stderr")
        return hwmon

    return attach


@pytest.fixture(scope="session")
def installed():
    """The command as users type it, which is a launcher in front of Python."""
    return need_program(os.path.join(sysconfig.get_path("scripts"), "hwmon"))


@pytest.fixture(params=["ring", "ptrace", "software", "patch"])
def engine(request):
    if request.param == "patch" and not why_no_cpu_counters():  # The default events then include some.
        switches = ("/proc/sys/kernel/perf_user_access", "/sys/bus/event_source/devices/cpu/rdpmc")
        if not any(Path(path).exists() and Path(path).read_text() != "0\n" for path in switches):
            pytest.skip("this kernel does not let a program read its own CPU counters")
    return request.param


@pytest.fixture(scope="session")
def ordinary_user(public_directory):
    """Keyword arguments that make `measure` or `run_hwmon` run without root."""
    if os.geteuid() != 0:
        return {"command": HWMON}
    # The checkout and the interpreter may lie under a home directory that others cannot enter.
    library = public_directory / "library"
    unused = shutil.ignore_patterns(
        "mypy*", "*mypyc*", "numpy*", "pip*", "*pytest*", "setuptools*", "selenium*", "*.pth"
    )
    shutil.copytree(sysconfig.get_path("purelib"), library, ignore=unused)
    shutil.copytree(ROOT / "hwmon", library / "hwmon", dirs_exist_ok=True)
    options = {**NOBODY, "cwd": public_directory, "env": {**os.environ, "PYTHONPATH": str(library)}}
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        check = subprocess.run(["env", python, "-c", "import _cffi_backend"], capture_output=True, **options)
        if check.returncode == 0:
            return {"command": [python, "-m", "hwmon"], **options}
    return need(False, "an ordinary user can run no Python that matches the installed packages")


@pytest.fixture
def workers(build):
    """Arguments that count 100, 200, 300 and 400 page faults in four threads."""
    return ["-f", "work", "-e", "page-faults", build("cli/workers.c")]


@pytest.fixture
def steps(build):
    """Arguments that count one call, of that many page faults, for each number on stdin."""
    return ["-f", "work", "-e", "page-faults", build("cli/steps.c")]
