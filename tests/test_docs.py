"""The manual's examples work, and its links lead somewhere.

Every `sh` and `python` block of README.md and docs/*.md is run, and must succeed. The blocks of a page run in
order, in one directory that holds examples/ and build/matmul.

A block that holds a word of CANNOT_RUN is left out. Its hwmon command lines must still parse, like those of
`text` blocks and indented ones. A command in a sentence may be incomplete, so only its options are checked.
"""

import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from hwmon import result
from hwmon.options.getopt import split_arguments
from hwmon.options.parser import parse
from tests.support import DEADLINE, HWMON, ROOT, need_program

CANNOT_RUN = {
    "a placeholder": r"\./prog|\b4242\b",
    "root": r"\bsudo\b|--system-wide",
    "CPU counters": r"^(?!.*--simulate).*(\bPAPI_|\bcycles\b|\binstructions\b)",
    "a launcher": r"\b(mpirun|srun|docker)\b",
    "the files of a job": r"\bjob\.\*\.json",
    "the checkout": r"^(pipx?|make|git|\S*\.venv/\S+|\.ci/run)(\s|$)",
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}


def runnable_blocks(text):
    return [
        (language, code)
        for language, code in FENCED.findall(text)
        if language in ("sh", "python") and not re.search("|".join(CANNOT_RUN.values()), code, re.MULTILINE)
    ]


def command_lines(text):
    """The arguments of each hwmon command in a block, with a number for each variable or placeholder."""
    blocks = [code for language, code in FENCED.findall(text) if language != "python"]
    blocks += re.findall(r"^    (.*)", FENCED.sub("", text), re.MULTILINE)
    start = r"^\s*(?:\$ )?(?:\w+=\S+ |(?:sudo|mpirun|srun|.*[&;|]) (?:-\S+ |\d+ )*)*hwmon (?!\[OPTIONS)"
    rest = r"((?:'[^']*'|[^\n#])*)"  # A quoted word may span lines.
    for line in re.findall(start + rest, "\n".join(blocks).replace("\\\n", " "), re.MULTILINE):
        line = re.sub(r"\$\(.*?\)|\$[\w!]+|\b(PID|N|MS|SECONDS)\b", "1", line)
        words = shlex.shlex(re.sub(r" \d>", " >", line), posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(itertools.takewhile(lambda word: word[:1] not in tuple("&|<>;"), words))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def clone(build, scratch):
    """What a reader has after installing hwmon and running `make demo`."""
    need_program("cc")
    shutil.copytree(ROOT / "examples", scratch / "examples")
    (scratch / "build").mkdir()
    shutil.copy(build(ROOT / "examples" / "matmul.c", "-O2", "-g", "-fopenmp"), scratch / "build")
    (scratch / "hwmon").write_text(f'#!/bin/sh\nexec {shlex.join(HWMON)} "$@"\n')
    (scratch / "hwmon").chmod(0o755)
    return scratch


def run_block(language, code, directory):
    """Its status and output. Whatever it leaves in the background is ended."""
    command = [sys.executable] if language == "python" else [need_program("bash"), "-eo", "pipefail"]
    environment = os.environ | {"PATH": f"{directory}:{os.environ['PATH']}", "OMP_NUM_THREADS": "2"}
    with open(directory / "log", "w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        block = subprocess.Popen(
            [*command, "-c", code], cwd=directory, env=environment, process_group=0, **streams
        )
    try:
        return block.wait(DEADLINE), (directory / "log").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(block.pid, signal.SIGKILL)


@pytest.mark.integration  # Some need Valgrind or a server.
@pytest.mark.parametrize("page", sorted(page for page, text in PAGES.items() if runnable_blocks(text)))
def test_examples_run(page, clone):
    for language, code in runnable_blocks(PAGES[page]):
        if "--simulate" in code:
            need_program("valgrind")
        status, output = run_block(language, code, clone)
        assert status == 0 and "Traceback" not in output, f"{code}\n{output}"


def test_the_tutorials_fix_evens_out_the_same_work(clone, valgrind, measure):
    for language, code in runnable_blocks(PAGES["docs/tutorial.md"]):
        if re.search(r"^cc ", code, re.MULTILINE):
            assert run_block(language, code, clone)[0] == 0

    def simulate(program):
        environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
        command = (clone / "build" / program, 2)
        run = measure("--simulate", "-e", "instructions", "-f", "attract", *command, env=environment)
        return run.stdout, sorted(row["counts"]["instructions"]["value"] for row in run.region["threads"])

    old_answer, old_shares = simulate("particles")
    new_answer, new_shares = simulate("fixed")
    assert new_answer == old_answer != ""
    work = sum(old_shares)
    assert old_shares == pytest.approx([work / 4, work * 3 / 4], rel=0.02)
    assert new_shares == pytest.approx([work / 2, work / 2], rel=0.02)


def blocks_under(page, heading):
    section = PAGES[page].partition(f"# {heading}\n")[2].partition("\n## ")[0]
    return FENCED.findall(section)


@pytest.mark.integration
def test_task_plot_the_waiting_of_two_ranks(clone, monkeypatch):
    need_program("mpirun")
    for setting in ("ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe"):
        monkeypatch.setenv(f"OMPI_{setting}", "1")
    monkeypatch.setenv("OMPI_MCA_btl", "self,vader")
    monkeypatch.setenv("OMPI_MCA_pml", "ob1")
    for language, code in blocks_under("docs/python.md", "Pandas and notebooks"):
        status, output = run_block(language, code, clone)
        assert status == 0, output
    printed = {rank: float(ms) for rank, ms in re.findall(r"^(\d) +([\d.]+)$", output, re.MULTILINE)}
    saved = {rank: json.loads((clone / f"job.{rank}.json").read_text()) for rank in "01"}
    waits = {rank: report["regions"][0]["total"]["wait_ns"] / 1e6 for rank, report in saved.items()}
    assert printed == pytest.approx(waits, abs=1e-5) and printed["0"] > 0
    assert (clone / "waiting.png").read_bytes().startswith(b"\x89PNG")


def test_task_fail_a_test_on_instructions(clone, valgrind):
    (clone / "test_speed.py").write_text(
        "\n".join(code for _, code in blocks_under("docs/ci.md", "A command"))
    )
    status, output = run_block("sh", f"{sys.executable} -m pytest test_speed.py", clone)
    assert status == 1 and "1 failed, 2 passed" in output, output
    assert re.search(
        r"instructions in multiply is [\d,]{9,10}, [\d,]+% above the budget of 1,000,000", output
    )


def test_task_write_a_comparison_for_a_pull_request(clone, valgrind):
    ((language, code),) = blocks_under("docs/ci.md", "Comment on a pull request")
    assert "hwmon exited with 123" in run_block(language, code, clone)[1]
    comment = (clone / "comment.md").read_text()
    assert "**failed:** instructions in multiply rose by" in comment
    assert re.search(r"^\| `multiply` \| instructions \| [\d,]+ \| [\d,]+ \| \+", comment, re.MULTILINE)


def test_the_tutorial_quotes_its_program():
    (quoted,) = (code for language, code in FENCED.findall(PAGES["docs/tutorial.md"]) if language == "c")
    assert quoted in (ROOT / "examples" / "particles.c").read_text()


def test_the_output_page_names_every_field_and_status():
    kinds = [kind for kind in vars(result).values() if isinstance(kind, type) and hasattr(kind, "_fields")]
    kinds.remove(result.Candidate)  # Only an unsaved field holds these.
    saved = {
        name for kind in kinds for name in kind._fields if name not in result.UNSAVED_FIELDS.get(kind, ())
    }
    named = set(re.findall(r"`([\w-]+)`", PAGES["docs/output.md"]))
    assert len(saved) > 100 and (saved | set(result.Status)) - named == set()


def test_an_example_that_fails_on_any_line_is_noticed(clone):
    ((language, code),) = runnable_blocks("```sh\nhwmon -f gone build/matmul 1\ntrue\n```\n")
    assert run_block(language, code, clone)[0] == 125


@pytest.mark.parametrize("page", sorted(PAGES))
def test_command_lines_parse(page):
    for arguments in command_lines(PAGES[page]):
        parse(arguments)
    for line in re.findall(r"`hwmon (-[^`]*)`", FENCED.sub("", PAGES[page])):
        split_arguments([*shlex.split(line), "VALUE"])


def test_command_lines_are_found_however_they_are_written():
    text = (
        "```sh\nsudo hwmon -p $! \\\n  -t 1 2>log  # why\nmpirun -n 4 hwmon -o 'a b' ./prog | cat\n```\n"
        "```text\n$ A=b hwmon -p PID\nhwmon: a message\n```\n\n    hwmon -l\n"
    )
    assert list(command_lines(text)) == [["-p", "1", "-t", "1"], ["-o", "a b", "./prog"], ["-p", "1"], ["-l"]]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", PAGES[page])):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), f"{page} links to {name}"
        assert not anchor or anchor in anchors(target), f"{page} links to {name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []
