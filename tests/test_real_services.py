"""Real servers, as an ordinary user. The calls and the first finding agree with their own figures."""

import ctypes.util
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.analysis.waiting_samples import findings_of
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


def postgres_program(name):
    return need_program(shutil.which(name, path="/usr/lib/postgresql/15/bin") or name)


class Postgres:
    """A new database, and its server."""

    def __init__(self, serve, directory, as_user, *settings):
        initdb = postgres_program("initdb"), "--no-sync", "--no-locale", "-A", "trust", "-U", "tester", "data"
        subprocess.run(initdb, check=True, capture_output=True, timeout=DEADLINE, **as_user)
        options = (f"--{setting}" for setting in ("listen_addresses=", "autovacuum=off", *settings))
        self.server = serve(postgres_program("postgres"), "-D", "data", "-k", directory, *options)
        self.server.expect("ready to accept", "stderr")
        self.address = "-h", directory, "-U", "tester", "postgres"
        self._serve = serve

    def connect(self):
        """A client, and the PID of its backend."""
        client = self._serve(postgres_program("psql"), "-XAt", *self.address)
        return client, int(ask(client, "select pg_backend_pid();"))


def ask(client, queries):
    """What psql prints for them."""
    client.tell(f"{queries}\n\\echo answered")
    return "".join(client.lines_up_to("answered", "stdout")[:-1]).strip()


def test_postgres_with_open_connections(serve, launch, scratch, as_user):
    postgres = Postgres(serve, scratch, as_user, "fsync=off")
    clients = [postgres.connect()[0] for _ in range(2)]

    # Two open connections run 100 queries each. Then pgbench makes two new ones, which do the same.
    (scratch / "query.sql").write_text("select 1;\n")
    pgbench = postgres_program("pgbench"), "-n", "-c", 2, "-t", 100, "-f", "query.sql", *postgres.address
    load = "sh", "-c", 'echo counting; read go; exec "$@"', "sh", *pgbench
    hwmon = launch("-p", postgres.server.pid, "--children", "-f", "PortalRun", *load, **as_user)
    hwmon.expect("counting")
    for client in clients:
        ask(client, "select 1;\n" * 100)
    hwmon.tell()
    run = hwmon.finish()
    assert run.status == 0 and "actually processed: 200/200" in run.stdout
    assert [row["calls"] for row in run.region["threads"] if row["calls"]] == [100] * 4


# Debian's postgres does not export exec_simple_query, and PortalRun returns before the commit.
A_REQUEST = (
    *("--trigger-code-start", "pg_parse_query", "--trigger-code-stop", "ReadyForQuery"),
    "--trigger-code-repeat",
)


@pytest.fixture
def postgres(serve, scratch, as_user):
    return Postgres(
        serve, scratch, as_user, "log_lock_waits=on", "deadlock_timeout=10ms", "commit_siblings=0"
    )


@pytest.fixture
def session(postgres, launch, as_user):
    """A client with a row to update, its backend, and hwmon, which measures the requests of that."""
    client, backend = postgres.connect()
    ask(client, "create table account as select 0 as balance;")
    hwmon = launch("-p", backend, *A_REQUEST, "sh", "-c", "echo counting; read go", **as_user)
    hwmon.expect("counting")
    return client, backend, hwmon


def total_and_first_finding(hwmon, scratch):
    hwmon.tell()
    run = hwmon.finish()
    return run.region["total"], findings_of(run, scratch)[0].message


@pytest.mark.integration
def test_a_row_lock_in_postgres(postgres, session, scratch):
    client, _, hwmon = session
    holder, _ = postgres.connect()
    ask(client, "select balance from account;\n" * 50)
    ask(holder, "begin; update account set balance = 1;")
    client.tell("set synchronous_commit = off; update account set balance = 2;")
    postgres.server.expect("still waiting for ShareLock", "stderr")
    ask(holder, "select pg_sleep(0.5); commit;")
    logged = postgres.server.expect("acquired ShareLock", "stderr")
    ask(client, "")
    measured, finding = total_and_first_finding(hwmon, scratch)
    assert "for a lock of the program's own" in finding and "epoll_wait, from ProcSleep" in finding
    own_ms = float(re.search(r"after ([\d.]+) ms", logged)[1])
    split = measured["slowest_calls"][0]["wall_split"]
    assert 0.9 * split["poll"] < own_ms * 1e6 < 1.1 * (split["poll"] + split["runnable"])


@pytest.mark.integration
def test_a_slow_commit_in_postgres(session, scratch):
    """The delay makes it slow on any disk. If the disk is slower still, that is the finding."""
    client, _, hwmon = session
    ask(client, "set commit_delay = 50000;\n" + "update account set balance = balance + 1;\n" * 10)
    measured, finding = total_and_first_finding(hwmon, scratch)
    assert re.search("(in a sleep|for the disk to sync).*XLogFlush", finding)
    assert measured["wall_split"]["sleep"] == pytest.approx(10 * 50e6, rel=0.1)


@pytest.mark.integration
def test_cpu_hogs_beside_postgres(session, started, scratch):
    def queued_ns():
        return int(Path(f"/proc/{backend}/schedstat").read_text().split()[1])

    client, backend, hwmon = session
    # The scheduler may share a CPU among sessions first (autogroup). The backend has one of its own, and
    # hogs in ours would share a single part with all the other tests.
    spin = "sh", "-c", "while :; do :; done"
    hogs = [started(Background(start_program(*spin, start_new_session=True))) for _ in range(2)]
    for pid in (backend, *(hog.pid for hog in hogs)):
        os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))])
    before = queued_ns()
    ask(client, "select count(*) from (select generate_series(1, 1000000)) as numbers;\n" * 5)
    queued = queued_ns() - before
    measured, finding = total_and_first_finding(hwmon, scratch)
    assert "waiting for a CPU" in finding
    assert 0.5 * queued < measured["wall_split"]["runnable"] < 1.1 * queued  # It queues between requests too.


@pytest.mark.integration
def test_threads_that_share_a_connection_to_sqlite(measure, build, scratch, ordinary_user):
    need(ctypes.util.find_library("sqlite3"), "libsqlite3 is not installed")
    program = build("services/shared_connection.c", "-l:libsqlite3.so.0")
    run = measure("-f", "sqlite3_exec", program, **ordinary_user)
    wall_ns, slept_ns = map(int, run.stdout.split())
    finding = findings_of(run, scratch)[0].message
    assert "for the lock at 0x" in finding and "pthread_mutex_lock, from sqlite3_exec" in finding
    assert "held by sqlite3" in finding
    assert run.report["locks"][0]["wait_ns"] == pytest.approx(slept_ns, abs=0.1 * wall_ns)
