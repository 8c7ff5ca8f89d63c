"""Import hwmon once, and fork it for each run that a test asks for: server.py SOCKET

pytest itself is not forked, since each run would inherit what earlier tests had cached or patched in it.
A fork stays a zombie until the test asks for its status, so its id cannot come to mean another process.
"""

import contextlib
import gc
import importlib
import os
import pickle
import pkgutil
import socket
import sys
import traceback

import hwmon
from hwmon import start
from hwmon.kernel import perf
from hwmon.session import launch

LARGEST_REQUEST = 1 << 18
_LOADED_LATE = ["elftools.elf.elffile", "pycxxfilt"]


def import_hwmon():
    for module in pkgutil.walk_packages(hwmon.__path__, "hwmon."):
        if not module.name.startswith(("hwmon.__main__", "hwmon.pytest_plugin")):
            importlib.import_module(module.name)
    for name in _LOADED_LATE:
        importlib.import_module(name)
    gc.freeze()  # A collection in a fork would copy every page.


def hold_page_faults():
    """The first such event to open, and the last to close, takes 10 ms in a virtual machine.

    The kernel then rewrites its own code, for the static key perf_swevent_enabled.
    """
    with contextlib.suppress(OSError):  # The tests themselves say why.
        perf.open_event(
            perf.Attr(perf.PERF_TYPE_SOFTWARE, perf.PERF_COUNT_SW_PAGE_FAULTS, flags=perf.USER_ONLY), 0
        )


def serve(client):
    while True:
        message, streams, _, _ = socket.recv_fds(client, LARGEST_REQUEST, 3)
        if not message:
            return
        request, details = pickle.loads(message)
        if request == "reap":
            answer = os.waitstatus_to_exitcode(os.waitpid(details, 0)[1])
        elif (answer := os.fork()) == 0:
            become_hwmon(streams, **details)
        for fd in streams:
            os.close(fd)
        client.send(pickle.dumps(answer))


def become_hwmon(streams, arguments, change, cwd, env, start_new_session):
    try:
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        if start_new_session:
            os.setsid()
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        entries = [name + b"=" + value for name, value in os.environb.items()]
        launch.given_environment = entries.copy  # /proc/self/environ is still the server's.
        sys.argv = ["hwmon", *arguments]
        exec(change, {})
        start.main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    import_hwmon()
    hold_page_faults()
    serve(socket.socket(fileno=int(sys.argv[1])))
