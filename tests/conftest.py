import contextlib
import gc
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

from hwmon.symbols.process.file_cache import SymbolFiles
from tests import building
from tests.forking.client import SERVER, ForkServer
from tests.support import (
    FORK_SERVERS,
    PATCH_ENGINE,
    PROGRAMS,
    ROOT,
    Background,
    Measuring,
    need,
    need_program,
    read_report,
    run_hwmon,
    start_program,
    wait_until_it_has_run,
)

pytest_plugins = ["tests.skipping"]

SECOND_TIER_FIXTURES = {"browser", "mpi", "valgrind"}
"""A test that uses one gets the marker `integration`."""
PUBLIC_DIRECTORY = pytest.StashKey[Path]()
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

# A background job or nohup starts with these ignored, and every program under test would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)  # Still without effect here, but an exec resets a handler.


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        name = config.workerinput["public_directory"]
    else:
        directory = tempfile.TemporaryDirectory(prefix="hwmon-test-")
        config.add_cleanup(directory.cleanup)
        os.chmod(name := directory.name, 0o755)
        os.mkdir(f"{name}/cache")
        os.chmod(f"{name}/cache", 0o1777)
    config.stash[PUBLIC_DIRECTORY] = Path(name)
    os.environ["HWMON_CACHE_DIR"] = f"{name}/cache"  # Most tests thus run warm, and none uses the user's.


@pytest.hookimpl(optionalhook=True)  # The guest has no xdist.
def pytest_configure_node(node):
    node.workerinput["public_directory"] = str(node.config.stash[PUBLIC_DIRECTORY])


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if SECOND_TIER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.integration)
    gc.freeze()  # Each later collection would go over all the tests again.


@pytest.fixture(scope="session", autouse=True)
def wide_screen():
    """Where a table splits or a note wraps depends on the figures. A test of the layout sets its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "1000")
        yield


@pytest.fixture(scope="session")
def public_directory(pytestconfig):
    """A directory that all workers share, and that an ordinary user can read, which pytest's own is not."""
    return pytestconfig.stash[PUBLIC_DIRECTORY]


@pytest.fixture
def scratch(public_directory):
    """An empty directory that any user can write."""
    path = Path(tempfile.mkdtemp(dir=public_directory))
    path.chmod(0o777)
    return path


@pytest.fixture(scope="session")
def build(public_directory):
    """build("name.c", "-O2") compiles a file of tests/programs, or any path, once in a run."""

    def build(name, *flags, compiler=None):
        source, directory = PROGRAMS / name, public_directory / "programs"
        compiler = compiler or building.COMPILERS[source.suffix]
        return building.compile_program(directory, source, tuple(map(str, flags)), compiler)

    return build


@pytest.fixture
def files():
    return SymbolFiles()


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
    """started(background) returns it, and kills it if the test leaves it running."""
    with contextlib.ExitStack() as processes:
        yield processes.enter_context


@pytest.fixture
def start(started):
    """start(program, "wait") runs a program that says "ready", and returns once it has."""

    def start(*command, **options):
        target = started(Background(start_program(*command, **options)))
        target.expect("ready")
        return target

    return start


@pytest.fixture
def launch(started, scratch):
    """As `measure`, but hwmon runs in the background."""
    numbers = itertools.count()

    def launch(*arguments, **options):
        return started(Measuring(scratch / f"background{next(numbers)}.json", *arguments, **options))

    return launch


@pytest.fixture
def attach(launch):
    """attach(target, "-f", "work") returns once hwmon is counting."""

    def attach(target, *arguments, **options):
        hwmon = launch("--verbose", "-p", target.pid, *arguments, **options)
        hwmon.expect("attached to", "stderr")
        return hwmon

    return attach


@pytest.fixture
def watch_briefly(launch):
    """As `measure` with -p and -t, but the time is the target's own time on a CPU."""

    def watch_briefly(pid, *arguments, seconds=0.02):
        hwmon = launch("-p", pid, *arguments, "sh", "-c", "echo counting; read line")
        hwmon.expect("counting")
        wait_until_it_has_run(pid, seconds)
        hwmon.tell()
        return hwmon.finish()

    return watch_briefly


@pytest.fixture(scope="session")
def valgrind():
    return need_program("valgrind")


@pytest.fixture(scope="session")
def installed():
    """The command as users type it, which is a launcher in front of Python."""
    return need_program(os.path.join(sysconfig.get_path("scripts"), "hwmon"))


@pytest.fixture(params=["ring", "ptrace", "software", PATCH_ENGINE])
def engine(request):
    return request.param


def copy_library(library):
    unused = shutil.ignore_patterns(
        "clang_format*",
        "mypy*",
        "*mypyc*",
        "numpy*",
        "pip*",
        "*pytest*",
        "setuptools*",
        "selenium*",
        "*.pth",
        *("IPython*", "PIL*", "fontTools*", "jedi*", "matplotlib*", "pandas*", "pillow*"),
        "perfetto*",
        "viztracer*",
    )
    shutil.copytree(sysconfig.get_path("purelib"), library, ignore=unused, dirs_exist_ok=True)
    shutil.copytree(ROOT / "hwmon", library / "hwmon", dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests" / "events", library / "tests" / "events")  # The models of machines.
    shutil.copy(SERVER, library)


@pytest.fixture(scope="session")
def ordinary_user(public_directory):
    """Keyword arguments that start hwmon or a target without root."""
    if os.geteuid() != 0:
        return {}
    # The checkout and the interpreter may lie under a home directory that others cannot enter.
    library = building.made_once(public_directory / "library", copy_library)
    options = {**NOBODY, "cwd": public_directory, "env": {**os.environ, "PYTHONPATH": str(library)}}
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        check = subprocess.run(["env", python, "-c", "import _cffi_backend"], capture_output=True, **options)
        if check.returncode == 0:
            FORK_SERVERS["ordinary"] = ForkServer(python, library / SERVER.name, **options)
            return options
    return need(False, "an ordinary user can run no Python that matches the installed packages")


@pytest.fixture
def workers(build):
    """Arguments that count 100, 200, 300 and 400 page faults in four threads."""
    return ["-f", "work", "-e", "page-faults", build("cli/workers.c")]


@pytest.fixture
def steps(build):
    """Arguments that count one call, of that many page faults, for each number on stdin."""
    return ["-f", "work", "-e", "page-faults", build("cli/steps.c")]
