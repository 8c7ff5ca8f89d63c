"""Debug files from debuginfod servers, through elfutils' client and the cache that it shares with gdb."""

import os
import re
import select
import signal

from hwmon.listener import Listener
from hwmon.result import Note

_CLIENT = "debuginfod-find"
_PROGRESS = re.compile(rb"^Progress (\d+) / (\d+)$", re.MULTILINE)
_FAILURE = re.compile(rb"^Server query failed: (.*)$", re.MULTILINE)
_NOT_ON_SERVER = "No such file or directory"
_OUTPUT_KEPT = 4096
_POLL_SECONDS = 0.1


def cached(build_id: str) -> str | None:
    """The client leaves an empty file to remember that no server had one."""
    path = os.path.join(_cache_directory(), build_id, "debuginfo")
    return path if os.path.isfile(path) and os.path.getsize(path) else None


def _cache_directory() -> str:
    if chosen := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return chosen
    if os.path.isdir(old := os.path.expanduser("~/.debuginfod_client_cache")):
        return old
    return os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "debuginfod_client"
    )


class Debuginfod:
    """Downloads into the cache. Set `paused` while a running service would have to wait for that."""

    def __init__(self, listener: Listener) -> None:
        self.has_servers = bool(os.environ.get("DEBUGINFOD_URLS", "").strip())
        self.paused = False
        self._listener = listener
        self._failure = ""
        """After one, no more is asked: a server that is down would cost its timeout for each library."""
        self._answers: dict[str, str] = {}

    def fetch(self, build_id: str, name: str) -> str:
        """Returns why the debug file of `name` is not in the cache now, or nothing if it is."""
        if cached(build_id):
            return ""
        if not self.has_servers:
            return "DEBUGINFOD_URLS names no server"
        if self.paused:
            return "hwmon downloads nothing while it is attached, so attach again"
        if build_id not in self._answers:
            self._answers[build_id] = self._failure or self._download(build_id, name)
        return self._answers[build_id]

    def _download(self, build_id: str, name: str) -> str:
        try:
            output = self._run_client(build_id, name)
        except (FileNotFoundError, PermissionError):
            return self._give_up(f"DEBUGINFOD_URLS is set, but {_CLIENT} is not installed")
        if cached(build_id):
            self._listener.note(Note("debug-file-fetched", f"debuginfod had the debug file of {name}."))
            return ""
        failure = _FAILURE.search(output)
        cause = failure[1].decode(errors="replace") if failure else f"{_CLIENT} did not finish"
        if cause == _NOT_ON_SERVER:
            return "no server in DEBUGINFOD_URLS has it"
        return self._give_up(f"the download from DEBUGINFOD_URLS failed: {cause}")

    def _give_up(self, failure: str) -> str:
        self._failure = failure
        self._listener.note(
            Note("debuginfod-failed", f"{failure}. hwmon goes on with the files that it has.")
        )
        return failure

    def _run_client(self, build_id: str, name: str) -> bytes:
        """Returns the end of what it wrote."""
        ours, theirs = os.pipe()
        with open(ours, "rb", buffering=0) as pipe:
            try:
                client = os.posix_spawnp(
                    _CLIENT,
                    [_CLIENT, "-v", "debuginfo", build_id],
                    {**os.environ, "LC_ALL": "C"},
                    file_actions=[(os.POSIX_SPAWN_DUP2, theirs, 1), (os.POSIX_SPAWN_DUP2, theirs, 2)],
                    setsigmask=(),
                )
            finally:
                os.close(theirs)
            try:
                return self._show_progress(pipe.fileno(), f"fetching the debug file of {name}")
            finally:
                os.kill(client, signal.SIGKILL)
                os.waitpid(client, 0)
                self._listener.progress("", None)

    def _show_progress(self, fd: int, text: str) -> bytes:
        output, shown, waiting = b"", None, select.poll()
        waiting.register(fd, select.POLLIN)
        self._listener.progress(text, None)
        while not self._listener.wants_to_stop():
            if not waiting.poll(_POLL_SECONDS * 1000):
                continue
            if not (more := os.read(fd, 1 << 16)):
                break
            output = (output + more)[-_OUTPUT_KEPT:]
            for done, size in _PROGRESS.findall(output.rpartition(b"\n")[0])[-1:]:
                fraction = round(int(done) / int(size), 2) if int(size) else None
                if fraction != shown:
                    self._listener.progress(text, shown := fraction)
        return output
