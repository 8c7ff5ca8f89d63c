"""Start hwmon as a fork of a server that has imported it, since imports are most of a small run."""

import contextlib
import functools
import io
import os
import pickle
import select
import selectors
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from hwmon.kernel.process import open_process

SERVER = Path(__file__).with_name("server.py")
_STREAMS = "stdin", "stdout", "stderr"
_IMITATED = {*_STREAMS, "cwd", "env", "start_new_session"}


class ForkServer:
    """The server of one user. `options` are those of Popen that start it as that user."""

    def __init__(self, python=sys.executable, script=SERVER, **options):
        self.python, self._script, self._options = python, script, options

    def can_imitate(self, options):
        """Whether a fork can do what these options of Popen ask for."""
        return all(name in _IMITATED or self._options.get(name) == value for name, value in options.items())

    def ask(self, request, details, streams=()):
        socket.send_fds(self._connection, [pickle.dumps((request, details))], streams)
        answer = self._connection.recv(64)
        assert answer, "the fork server has ended"
        return pickle.loads(answer)

    @functools.cached_property
    def _connection(self):
        """The server ends when this closes, at the end of the test process."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [self.python, self._script, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                **self._options,
            )
        return ours


class ForkedHwmon:
    """It has the part of Popen that the tests use. Each stream is an unbuffered pipe."""

    def __init__(self, server, arguments, change, options):
        self.args, self.returncode, self._server = arguments, None, server
        details = {
            "arguments": arguments,
            "change": change,
            "cwd": os.path.abspath(options.get("cwd", ".")),
            "env": dict(options.get("env", os.environ)),
            "start_new_session": options.get("start_new_session", False),
        }
        with contextlib.ExitStack() as their_ends:
            streams = [self._connect(name, options[name], their_ends) for name in _STREAMS]
            self.pid = server.ask("fork", details, streams)

    def _connect(self, name, wanted, their_ends):
        """Sets our end of the stream, and returns hwmon's."""
        assert wanted == subprocess.PIPE
        reading, writing = os.pipe()
        ours, theirs, mode = (writing, reading, "w") if name == "stdin" else (reading, writing, "r")
        setattr(self, name, io.FileIO(ours, mode))
        their_ends.callback(os.close, theirs)
        return theirs

    def wait(self, timeout=None):
        if self.returncode is None:
            with io.FileIO(open_process(self.pid)) as process:
                if not select.select([process], [], [], timeout)[0]:
                    raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._server.ask("reap", self.pid)
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def communicate(self, timeout):
        deadline, output = time.monotonic() + timeout, {self.stdout: b"", self.stderr: b""}
        self.stdin.close()
        with selectors.DefaultSelector() as pipes:
            for pipe in output:
                pipes.register(pipe, selectors.EVENT_READ)
            while pipes.get_map():
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(self.args, timeout, *output.values())
                for key, _ in pipes.select(deadline - time.monotonic()):
                    output[key.fileobj] += (data := os.read(key.fd, 1 << 16))
                    if not data:
                        pipes.unregister(key.fileobj)
        self.wait(timeout)
        return tuple(output.values())

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in (self.stdin, self.stdout, self.stderr):
            pipe.close()
        self.wait()
