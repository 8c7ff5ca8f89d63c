"""Compile each target once for all the workers of a run."""

import fcntl
import hashlib
import os
import shutil
import subprocess

from tests.support import PROGRAMS, need_program

COMPILERS = {".c": "gcc", ".s": "gcc", ".cpp": "g++", ".f90": "gfortran", ".rs": "rustc", ".go": "go"}


def made_once(path, make):
    """Unless `path` is there, `make` fills an empty directory that then becomes it. Other workers wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            unfinished = path.with_name(f"{path.name}.unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            make(unfinished)
            unfinished.rename(path)
    return path


def compile_program(directory, source, flags, compiler):
    """Each program has a folder in `directory`, which also takes whatever else the compiler writes."""
    need_program(compiler)
    environment = os.environ
    if compiler == "go":
        words = ["build", "-o", source.stem, *flags, source]
        caches = {"GOCACHE": str(directory / "go-cache"), "GOPATH": str(directory / "go-path")}
        environment = os.environ | caches | {"CGO_ENABLED": "0"}
    elif compiler == "rustc":
        words = ["--edition=2021", source, "-o", source.stem, *flags]
    else:
        words = ["-O1", "-pthread", f"-I{PROGRAMS}", source, "-o", source.stem, *flags]

    def run_compiler(folder):
        subprocess.run([compiler, *words], check=True, cwd=folder, env=environment)

    name = hashlib.sha256(repr((compiler, words)).encode()).hexdigest()[:12]
    return made_once(directory / name, run_compiler) / source.stem
