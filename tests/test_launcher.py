"""The installed command: a bash script in front of Python, which the target must not be able to notice."""

import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import DEADLINE, HWMON, ROOT, run_hwmon, status_field

QUIET = "-o", os.devnull
ENVIRONMENTS = {
    "empty": [],
    "order": [b"Z=1", b"A=2", b"M=", b"LANG=C"],
    "shell's own": [b"SHLVL=7", b"_=/x", b"PWD=/gone", b"OLDPWD=/gone", b"IFS=a", b"PS1=" + b"$ " * 200],
    "shell's settings": [b"SHELLOPTS=xtrace:errexit", b"BASH_ENV=/proc/version", b"POSIXLY_CORRECT=1"],
    "functions": [b"BASH_FUNC_export%%=() { echo no; }", b"BASH_FUNC_f%%=() { " + b": ; " * 100 + b"}"],
    "malformed": [b"TWICE=" + b"1" * 300, b"TWICE=" + b"2" * 300, b"bare", b"", b"=x", b"a.b=1"],
    "code": [b"a[$(echo ran >&2)]=" + b"x" * 300, b"B=$(echo ran >&2)"],
    "bytes": [b"LC_ALL=C.UTF-8", b"A=\xc3", b"B=\x01\x7f\xff\n\\", b"C=" + b"\xe2\x01" * 300 + b"\n"],
    "launcher's own": [b"entry=1", b"name=" + b"n" * 300, b"_HWMON_IGNORED=ffff", b"_HWMON_ENTRY_4=a"],
    "large": [b"V%d=" % number + b"x" * 131_060 for number in range(10)],
    "many": [b"V%d=%d" % (number, number) for number in range(3000)],
}


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=DEADLINE, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def test_the_installed_launcher_is_current(installed):
    assert Path(installed).read_text() == (ROOT / "scripts" / "hwmon").read_text()


@pytest.mark.parametrize("entries", ENVIRONMENTS.values(), ids=ENVIRONMENTS)
def test_environment_arrives_byte_for_byte(installed, build, entries):
    block = b"".join(entry + b"\0" for entry in entries)
    command = installed, *QUIET, "/bin/cat", "/proc/self/environ"
    assert output_of(build("cli/with_environment.c"), *command, input=block) == block


MANY_SIGNALS = "PIPE XFSZ CHLD HUP INT QUIT TERM TSTP TTOU RTMIN"


@pytest.mark.parametrize(
    ("mode", "ignored"),
    [
        *(([], ignored) for ignored in ("", "PIPE", "XFSZ", MANY_SIGNALS)),
        (["--aggregate-results"], MANY_SIGNALS),
        (["-f", "malloc"], MANY_SIGNALS),
    ],
    ids=str,
)
def test_signals_and_limits_are_the_same(installed, mode, ignored):
    def set_up():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGPIPE, signal.SIGTERM])
        for name in ignored.split():
            signal.signal(getattr(signal, f"SIG{name}"), signal.SIG_IGN)

    command = "grep", "-hE", "^Sig(Blk|Ign)|^Umask|^Max", "/proc/self/status", "/proc/self/limits"
    alone = output_of(*command, preexec_fn=set_up)
    assert output_of(installed, *QUIET, *mode, *command, preexec_fn=set_up) == alone


@pytest.mark.parametrize("blocked", [[], [signal.SIGINT]], ids=str)
def test_sigint_is_blocked_only_if_it_was(installed, blocked):
    command = "grep", "SigBlk", "/proc/self/status"
    options = {
        "preexec_fn": lambda: signal.pthread_sigmask(signal.SIG_SETMASK, blocked),
        "env": os.environ | {"_HWMON_BLOCKED_SIGINT": "1"},
    }
    assert output_of(installed, *QUIET, *command, **options) == output_of(*command, **options)


def test_installed_under_a_path_that_looks_like_a_variable(installed, tmp_path):
    (tmp_path / "a=b").symlink_to(Path(installed).parent)
    assert output_of(tmp_path / "a=b" / "hwmon", "--version").startswith(b"hwmon ")


@pytest.mark.parametrize(("setting", "status"), [("trap '' PIPE", b"1"), (":", b"141")])
def test_yes_meets_a_closed_pipe_as_it_would_alone(installed, setting, status):
    script = f'{setting}; "$0" yes 2>/dev/null | head -1; echo ${{PIPESTATUS[0]}}'
    assert output_of("bash", "-c", script, installed).split() == [b"y", status]


@pytest.mark.parametrize("redirections", ["", "<&-", "2>&-", "3</dev/null 10</dev/null 255</dev/null"])
def test_descriptors_are_the_same(installed, redirections):
    shell = "bash", "-c", f'exec "$@" {redirections}', "bash"
    command = "ls", "/proc/self/fd"
    assert output_of(*shell, installed, *QUIET, *command) == output_of(*shell, *command)


def test_arguments_and_input_are_untouched(installed):
    words = [b"", b"a b", b"*", b"$x", b"\xff\n"]
    script = 'printf "[%s]" "$@"; cat'
    output = output_of(installed, *QUIET, "sh", "-c", script, "sh", *words, input=b"input")
    assert output == b"".join(b"[%s]" % word for word in words) + b"input"


def test_ps_shows_hwmon_and_no_environment(installed, launch, build):
    hwmon = launch(build("triggers/hot.c"), 1, 0, command=[installed], env=os.environ | {"A": "private"})
    hwmon.expect("ready")
    assert status_field(hwmon.pid, "Name") == "hwmon"
    assert b"private" not in Path(f"/proc/{hwmon.pid}/cmdline").read_bytes()
    hwmon.tell()
    assert hwmon.finish().status == 0


def test_every_way_to_start_it(installed, tmp_path):
    (tmp_path / "a b").mkdir()
    (tmp_path / "a b" / "link").symlink_to(installed)
    (tmp_path / "second").symlink_to("a b/link")
    version = run_hwmon("--version").stdout.encode()
    for command in ([installed], [tmp_path / "second"], [sys.executable, installed], [f"{installed}-python"]):
        assert output_of(*command, "--version", cwd=tmp_path) == version
    assert output_of("hwmon", "--version", cwd=Path(installed).parent, env={"PATH": ":"}) == version


def test_interpreter_that_the_installer_starts_through_sh(installed, tmp_path):
    shutil.copy(installed, tmp_path)
    (tmp_path / "hwmon-python").write_text(f'#!/bin/sh\nexec {shlex.join(HWMON)} "$@"\n')
    (tmp_path / "hwmon-python").chmod(0o755)
    shell = "bash", "-c", 'trap "" CHLD PIPE; exec "$@" grep SigIgn /proc/self/status', "bash"
    assert output_of(*shell, tmp_path / "hwmon", *QUIET) == output_of(*shell)


def test_completion(installed):
    typed = {"_HWMON_COMPLETE": "bash_complete", "COMP_WORDS": "hwmon --engine pt", "COMP_CWORD": "2"}
    assert output_of(installed, env=os.environ | typed) == b"plain,ptrace\n"
