"""As an ordinary user, the calls in a server's processes equal what its load generator says that it sent."""

import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import DEADLINE, Background, need, need_program, start_program, total, wait_until

NGINX = """
daemon off; worker_processes 4; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{} reuseport; return 200 served; }}
}}
"""


@pytest.fixture
def as_user(ordinary_user, scratch):
    return ordinary_user | {"cwd": scratch}


@pytest.fixture
def serve(as_user):
    """Servers get SIGINT, which ends their workers too."""
    servers = []

    def serve(*command):
        servers.append(Background(start_program(*command, **as_user)))
        return servers[-1]

    yield serve
    for server in reversed(servers):
        server.process.send_signal(signal.SIGINT)
        server.finish()


def test_nginx_with_four_workers(serve, measure, scratch, ordinary_user):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (scratch / "nginx.conf").write_text(NGINX.format(port))
    settings = "-e", "stderr", "-g", "error_log stderr notice;"
    nginx = serve(need_program("nginx"), "-p", scratch, "-c", "nginx.conf", *settings)
    for _ in range(4):
        nginx.expect("start worker process ", "stderr")
    load = need_program("ab"), "-n", 1000, "-c", 8, f"http://127.0.0.1:{port}/"
    run = measure("-p", nginx.pid, "--children", "-f", "ngx_http_process_request", *load, **ordinary_user)
    assert run.status == 0 and re.search(r"Complete requests: +1000\nFailed requests: +0\n", run.stdout)
    assert total(run.region)[0] == 1000 and sum(bool(row["calls"]) for row in run.region["threads"]) == 4


@pytest.mark.hardware("patching")
def test_memcached_is_patched_though_it_imports_mlockall(serve, launch, scratch, ordinary_user):
    """Debian's has no symbols of its own, but sends each reply with one sendmsg."""
    memcached = serve(need_program("memcached"), "-s", scratch / "socket", "-t", 2)
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as replies:
        wait_until(lambda: client.connect_ex(str(scratch / "socket")) == 0, "memcached listens")
        hwmon = launch(
            "-p", memcached.pid, "-f", "sendmsg", "sh", "-c", "echo counting; read go", **ordinary_user
        )
        hwmon.expect("counting")
        for _ in range(1000):
            client.sendall(b"get absent\r\n")
            assert replies.readline() == b"END\r\n"
        hwmon.tell()
        region = hwmon.finish().region
    assert (region["engine"], total(region)[0]) == ("patch", 1000)


@pytest.mark.hardware("patching")
@pytest.mark.parametrize("rules", ["docker", "deny-write-execute system-service"])
def test_redis_in_namespaces_and_under_a_filter(started, measure, build, scratch, rules):
    need(os.geteuid() == 0, "only root may read a filter")
    apart = need_program("unshare"), "--pid", "--net", "--mount-proc", "--kill-child"
    redis = need_program("redis-server"), "--port", 0, "--unixsocket", scratch / "socket", "--save", ""
    server = started(Background(start_program(*apart, build("sandboxes/confine.c"), *rules.split(), *redis)))
    server.expect("accept connections")
    pid = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()
    run = measure(
        "-p", pid, "-f", "getCommand", "redis-benchmark", "-s", scratch / "socket", "-t", "get", "-n", 5000
    )
    own = subprocess.check_output(["redis-cli", "-s", scratch / "socket", "info", "commandstats"], text=True)
    assert run.region["engine"] == "patch" and f"cmdstat_get:calls={total(run.region)[0]}," in own


def test_postgres_with_open_connections(serve, launch, scratch, as_user, ordinary_user):
    def program(name):
        return need_program(shutil.which(name, path="/usr/lib/postgresql/15/bin") or name)

    initdb = program("initdb"), "--no-sync", "--no-locale", "-A", "trust", "-U", "tester", scratch / "data"
    subprocess.run(initdb, check=True, capture_output=True, timeout=DEADLINE, **as_user)
    settings = "-c", "listen_addresses=", "-c", "autovacuum=off", "-c", "fsync=off"
    postgres = serve(program("postgres"), "-D", scratch / "data", "-k", scratch, *settings)
    postgres.expect("ready to accept", "stderr")
    address = "-h", scratch, "-U", "tester", "postgres"
    clients = [serve(program("psql"), "-XAt", *address) for _ in range(2)]
    for client in clients:
        client.tell("select 'connected';")
        client.expect("connected")

    # Two open connections run 100 queries each. Then pgbench makes two new ones, which do the same.
    (scratch / "query.sql").write_text("select 1;\n")
    pgbench = program("pgbench"), "-n", "-c", 2, "-t", 100, "-f", scratch / "query.sql", *address
    load = "sh", "-c", 'echo counting; read go; exec "$@"', "sh", *pgbench
    hwmon = launch("-p", postgres.pid, "--children", "-f", "PortalRun", *load, **ordinary_user)
    hwmon.expect("counting")
    for client in clients:
        client.tell("select 1;\n" * 99 + "select 'done';")
        client.expect("done")
    hwmon.tell()
    run = hwmon.finish()
    assert run.status == 0 and "actually processed: 200/200" in run.stdout
    assert [row["calls"] for row in run.region["threads"] if row["calls"]] == [100] * 4
