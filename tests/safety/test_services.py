"""Attached to servers that nobody here wrote, hwmon writes to none of their data, and they go on serving."""

import contextlib
import re
import signal
import socket

import pytest

from hwmon.kernel import procfs
from hwmon.kernel.arch import recovery
from tests.safety.failing_guardian import trace_guardian
from tests.support import (
    PROGRAMS,
    Background,
    Measuring,
    calling,
    file_code,
    need_program,
    start_program,
    total,
    wait_until,
)

REQUESTS = 20
HTTP = b"GET / HTTP/1.0\r\n\r\n"
NODE = "require('http').createServer((_, reply) => reply.end('served')).listen({}, '127.0.0.1')"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{}; return 200 served; }}
}}
"""


def redis(port, _directory):
    command = "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--loglevel", "warning"
    return command, b"ECHO served\r\nQUIT\r\n", ["echoCommand", "processCommand", "readQueryFromClient"]


def nginx(port, directory):
    (directory / "nginx.conf").write_text(NGINX.format(port))
    command = "nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"
    return command, HTTP, ["ngx_http_process_request", "ngx_http_output_filter", "ngx_event_accept"]


def node(port, _directory):
    functions = ["uv_accept", "uv_close", "uv_try_write", "Builtins_JSEntry"]
    return ("node", "-e", NODE.format(port)), HTTP, functions


def jvm(port, _directory):
    functions = [
        "Java_sun_nio_ch_Net_accept",
        "Java_sun_nio_ch_SocketDispatcher_read0",
        "JVM_NanoTime",
        "malloc",
    ]
    return ("java", PROGRAMS / "safety/Server.java", port), HTTP, functions


def ask(port, request):
    with (
        contextlib.suppress(ConnectionRefusedError),
        socket.create_connection(("127.0.0.1", port), 60) as peer,
    ):
        peer.sendall(request)
        return b"served" in peer.makefile("rb").read()
    return False


def written_addresses(log, guardian):
    """Less those in the guardian and its children, where it measures a hit's cost. They can be the same."""
    hwmons = {guardian, *re.findall(r"^(?:clone3?|vfork)\(.* = (\d+)$", log, re.M)}
    is_hwmons, written = {}, set()
    for line in log.splitlines():
        if opened := re.match(r'openat\(AT_FDCWD, "/proc/(\d+)/mem".* = (\d+)$', line):
            is_hwmons[opened[2]] = opened[1] in hwmons
        elif (write := re.match(r"pwrite64\((\d+), .*, (\d+)\) ", line)) and not is_hwmons.get(write[1]):
            written.add(int(write[2]))
    return written


def added_code(before, during):
    """The service may free memory after `before` was read, and hwmon's code may then be mapped there."""
    was_code = [mapping for mapping in before if "x" in mapping.permissions]
    anonymous = (mapping for mapping in during if not mapping.path and mapping.permissions == "r-xp")
    return [new for new in anonymous if all(old.end <= new.start or new.end <= old.start for old in was_code)]


@pytest.mark.stress
@pytest.mark.parametrize("service", [redis, nginx, node, jvm])
@pytest.mark.parametrize(("asked", "used"), [("software", "software"), ("auto", "patch")])
def test_service_keeps_its_data_and_goes_on_serving(service, asked, used, scratch, started):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (program, *arguments), request, functions = service(port, scratch)
    server = started(Background(start_program(need_program(program), *arguments, cwd=scratch)))
    wait_until(lambda: ask(port, request), "it serves")
    before, code = procfs.mappings(server.pid), file_code(server.pid)

    need_program("strace")
    audited = calling(trace_guardian, scratch / "calls", "none")
    options = "--verbose", "-p", server.pid, "-f", ",".join(functions), "--engine", asked
    hwmon = started(Measuring(scratch / "report.json", *options, change=audited))
    hwmon.expect("attached to", "stderr")
    assert all(ask(port, request) for _ in range(REQUESTS))
    own_code = added_code(before, procfs.mappings(server.pid))
    run = hwmon.end(signal.SIGINT)

    first = run.report["regions"][0]
    assert (run.status, first["engine"], total(first)[2]) == (0, used, "counted"), run.report["notes"]
    assert total(first)[0] == REQUESTS
    log = (scratch / "calls").read_text()
    written = written_addresses(log, (scratch / "calls.pid").read_text())
    (vdso,) = (mapping for mapping in before if mapping.path == "[vdso]")
    stack_pointers = {int(sp, 16) for sp in re.findall(r"PTRACE_GETREGSET.*\br?sp=(0x\w+)", log)}
    unused = {at for at in written if any(128 < sp - at < 4096 for sp in stack_pointers)}
    unused.add(vdso.end - len(recovery.ROUTINE))
    elsewhere = {at for at in written - unused if not procfs.mapping_at(own_code, at)}
    touched = {mapping for address in elsewhere if (mapping := procfs.mapping_at(before, address))}
    assert touched and all(mapping.inode and mapping.permissions == "r-xp" for mapping in touched)
    assert "PTRACE_POKETEXT" not in log and set(code) <= set(file_code(server.pid))
    assert ask(port, request)
