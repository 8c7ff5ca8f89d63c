"""No text of a saved result reaches the terminal as an escape, in any field, format or refusal."""

import json
import re

import pytest

from hwmon.report.formats import FORMATS
from hwmon.result import Status, WallSplit
from tests.support import ROOT, run_hwmon

ESCAPES = "\x1b]0;title\a\x9b2J\r\u202e"
RAW = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
FIXED_WORDS = {*Status, *WallSplit._fields}
BY_NAME = {"counts", "metrics", "environment", "overhead", "spreads", "per_thread", "whole_counts", "regions"}
"""The objects whose keys are not the names of fields."""


def poisoned(value, has_free_keys=False):
    if isinstance(value, dict):
        return {key + ESCAPES * has_free_keys: poisoned(part, key in BY_NAME) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(poisoned, value))
    return value + ESCAPES if isinstance(value, str) and value not in FIXED_WORDS else value


@pytest.mark.parametrize("options", [["-f", "main", "-f", "multiply"], ["--profile"], ["--smpl-per-line"]])
def test_every_field_in_every_format(options, measure, build, scratch):
    program = build(ROOT / "examples" / "matmul.c", "-O2", "-g", "-fopenmp")
    document = poisoned(measure("--label", "a", *options, program, 300).report)
    document["notes"] += [{"code": code, "message": ESCAPES} for code in ("trigger-never-fired", ESCAPES)]
    first, second, damaged = (scratch / f"{name}{ESCAPES}.json" for name in "abc")
    first.write_text(json.dumps(document))
    second.write_text(json.dumps(document | {"label": ESCAPES}))
    damaged.write_text(json.dumps(document | {"environment": {ESCAPES: 1}}))
    cases = [["-v", "--with-header", "--baseline", first], [second], [damaged], ["--budget", "gone=1"]]
    for format in FORMATS:
        for more in cases:
            run = run_hwmon("--format", format, "--report", first, *more)
            assert not RAW.search(run.stdout + run.stderr), (format, more)
            assert re.search(r"\\x1b|\\u001b", run.stdout + run.stderr)
            assert (run.status == 2) == (damaged in more or "--budget" in more)
