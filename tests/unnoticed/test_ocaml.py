"""OCaml 5 runs its programs on small stacks in the heap, with only a few words to spare."""

import re
import shutil
import subprocess
import tempfile

import pytest

from tests.support import PROGRAMS, need, need_program
from tests.unnoticed.checks import FAULTS, assert_patched, run_alone

pytestmark = [pytest.mark.integration, pytest.mark.hardware("patching")]


@pytest.fixture
def recursive(scratch):
    """Built by conda-forge's compiler, since Debian 12 has only OCaml 4."""
    micromamba = need_program("micromamba")
    source = shutil.copy(PROGRAMS / "unnoticed" / "recursive.ml", scratch)
    with tempfile.TemporaryDirectory() as home:
        prefix = "--prefix", f"{home}/env"
        channel = "--override-channels", "--channel", "conda-forge"
        created = subprocess.run([micromamba, "create", "--quiet", "--yes", *prefix, *channel, "ocaml=5"])
        need(created.returncode == 0, "conda-forge's OCaml 5 cannot be installed here")
        ocamlopt = micromamba, "run", *prefix, "ocamlopt"
        subprocess.run([*ocamlopt, "-g", source, "-o", "recursive"], cwd=scratch, check=True)
    return scratch / "recursive"


@pytest.mark.timeout(900)  # The compiler has to be downloaded.
def test_recursive_program_with_its_hot_function_counted(measure, recursive):
    # The symbol's separator and its number depend on the compiler's version.
    symbol = re.search(rb"camlRecursive(\W|__)leaf_\d+", recursive.read_bytes())[0].decode()
    run = measure(*FAULTS, "-f", symbol, recursive)
    assert run[:2] == run_alone(recursive)[:2] == (0, "450000\n")
    assert_patched(run.region, 100_000)
