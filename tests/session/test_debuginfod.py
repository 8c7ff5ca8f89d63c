"""Debug files from a debuginfod server, which each test starts on the loopback address."""

import http.server
import os
import shutil
import signal
import subprocess
import threading

import pytest
from elftools.elf.elffile import ELFFile

from hwmon.listener import Listener
from hwmon.symbols.elf.debuginfod import Debuginfod
from tests.support import DEADLINE, need_program, run_hwmon, status_field, total


class Server(http.server.ThreadingHTTPServer):
    """The protocol is one GET for each file. With `stalls`, half of a file comes and no more."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        self.directory, self.files, self.asked = directory, {}, []
        self.stalls, self.stalled, self.closing = False, threading.Event(), threading.Event()
        self.cache = {"DEBUGINFOD_CACHE_PATH": str(directory / "cache")}
        self.settings = self.cache | {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}",
            "no_proxy": "*",
        }
        self.env = os.environ | self.settings

    def strip(self, program):
        """Returns a stripped copy, and serves the original."""
        self.files[f"/buildid/{build_id(program)}/debuginfo"] = program.read_bytes()
        subprocess.run([need_program("strip"), program, "-o", self.directory / program.name], check=True)
        return self.directory / program.name


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.server.stalls else body)
        if self.server.stalls:
            self.server.stalled.set()
            self.server.closing.wait(DEADLINE)

    def log_message(self, *_):
        pass


def build_id(path):
    with open(path, "rb") as file:
        return next(ELFFile(file).get_section_by_name(".note.gnu.build-id").iter_notes())["n_desc"]


@pytest.fixture
def server(scratch):
    need_program("debuginfod-find")
    with Server(scratch) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def lines(build):
    return build("symbols/lines.c", "-g", "-Wl,--build-id")


def test_fetched_once_and_then_found_in_the_cache(measure, server, lines):
    arguments = "-e", "page-faults", "-f", "work", server.strip(lines)
    offline = os.environ | server.cache | {"DEBUGINFOD_URLS": ""}
    assert "DEBUGINFOD_URLS names no server" in measure(*arguments, env=offline).note("trigger-never-fired")
    first = measure(*arguments, env=server.env)
    assert "debuginfod had the debug file of lines" in first.stderr
    assert total(first.region) == total(measure(*arguments, env=offline).region) == (2, 64, "counted")
    assert server.asked == list(server.files)


def test_print_syms(server, lines):
    assert "work" in run_hwmon("--print-syms", server.strip(lines), env=server.env).stdout.split()


def test_samples_are_named_after_the_run(measure, server, build):
    program = server.strip(build("session/shares.c", "-Wl,--build-id", "-O0"))
    run = measure("--smpl-per-function", program, env=server.env)
    assert run.report["profile"]["hotspots"][0]["function"] == "seventy"


def test_a_file_that_the_server_lacks(measure, server, lines):
    stripped = server.strip(lines)
    server.files.clear()
    run = measure("-f", "program:work", stripped, env=server.env)
    assert run.status == 125 and "no server in DEBUGINFOD_URLS has it" in run.stderr


def test_a_file_of_another_build_is_not_used(measure, server, lines, build):
    stripped = server.strip(lines)
    server.files = dict.fromkeys(server.files, build("symbols/lines.c", "-g", "-O0").read_bytes())
    run = measure("-f", "program:work", stripped, env=server.env)
    assert run.status == 125 and "debuginfo is from another build" in run.stderr


def test_a_missing_client_is_named_once(measure, server, lines, scratch):
    run = measure("-f", "work", server.strip(lines), env=server.env | {"PATH": str(scratch)})
    assert run.status == 125 and run.stderr.count("debuginfod-find is not installed. hwmon goes on") == 1


def test_a_service_does_not_wait_for_a_download_and_ctrl_c_ends_it(server, build, start, launch):
    target = start(server.strip(build("triggers/hot.c", "-Wl,--build-id")), 1, 0)
    server.stalls = True
    hwmon = launch("-p", target.pid, "-f", "mix", env=server.env)
    assert server.stalled.wait(DEADLINE) and status_field(target.pid, "TracerPid") == "0"
    assert "debuginfod-find did not finish" in hwmon.end(signal.SIGINT).stderr
    target.tell()
    assert target.finish()[:2] == (0, "right\n")


def test_progress(server, lines, monkeypatch):
    class Halfway(Listener):
        fraction = None

        def progress(self, text, fraction):
            self.fraction = fraction or self.fraction

        def wants_to_stop(self):
            return self.fraction == 0.5

    for name, value in server.settings.items():
        monkeypatch.setenv(name, value)
    server.strip(lines)
    server.stalls, listener = True, Halfway()
    assert Debuginfod(listener).fetch(build_id(lines), "lines") and listener.fraction == 0.5


def test_the_common_file_of_dwz_is_fetched_too(measure, server, lines, scratch):
    copies = [shutil.copy(lines, scratch / name) for name in ("one", "two")]
    subprocess.run([need_program("dwz"), "-m", scratch / "common", *copies], check=True)
    server.files[f"/buildid/{build_id(scratch / 'common')}/debuginfo"] = (scratch / "common").read_bytes()
    (scratch / "common").unlink()
    run = measure("-e", "page-faults", "-f", "touch", server.strip(copies[0]), env=server.env)
    assert total(run.region)[1] > 0 and set(server.asked) == set(server.files)
