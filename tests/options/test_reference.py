"""--help, the generated pages and shell completion all follow the parser."""

import os
import re

import pytest

from hwmon import _version
from hwmon.options.declarations import OPTIONS
from tests.support import run_hwmon
from tools.generate_reference import PAGES


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_generated_page_is_current(path):
    assert path.read_text() == PAGES[path](), "run tools/generate_reference.py"


def test_help_opens_with_four_examples_and_lists_every_option():
    run = run_hwmon("--help")
    heading, *examples = run.stdout.split("\n\n")[0].splitlines()
    assert (run.status, heading, len(examples)) == (0, "Examples:", 4)
    assert set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", run.stdout, re.MULTILINE)) == set(OPTIONS)


def test_version():
    assert run_hwmon("-V")[:2] == (0, f"hwmon {_version.__version__}\n")


def complete(line, shell="bash"):
    words = line.split(" ")
    current = words[-1] if shell == "fish" else str(len(words) - 1)
    variables = {"_HWMON_COMPLETE": f"{shell}_complete", "COMP_WORDS": line, "COMP_CWORD": current}
    return run_hwmon(env=os.environ | variables).stdout


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_knows_event_names(shell):
    assert "task-clock,page-faults" in complete("hwmon -uk -e task-clock,PAGE-f", shell)
    assert "hwmon" in run_hwmon(env=os.environ | {"_HWMON_COMPLETE": f"{shell}_source"}).stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("hwmon --follow-pt", "plain,--follow-pthread\n"),
        ("hwmon --verb --format j", "plain,json\n"),
        ("hwmon --baseline ol", "file,ol\n"),
        ("hwmon --follow-exec ./pr", "file,./pr\n"),
    ],
)
def test_completion(line, offered):
    assert complete(line) == offered
