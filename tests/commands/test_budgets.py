"""--budget."""

import random
import re

import pytest

from hwmon.analysis.budgets import Budget, verdicts, with_checks
from hwmon.errors import UsageError
from hwmon.options.budgets import parse_budgets
from hwmon.options.parser import parse
from hwmon.result import NOT_COUNTED, Count, Exit, Note, Status
from tests.report.samples import FAULTS, region, result
from tests.support import run_hwmon


@pytest.mark.parametrize(
    ("budget", "status", "said"),
    [
        ("page-faults=1000", 0, "passed: page-faults in work is 1,000, within the budget of 1,000."),
        ("Page-Faults = 999,", 123, "failed: page-faults in work is 1,000, 0.10% above the budget of 999."),
        ("page-faults/call=250, calls=4, wall=1h, wall-p99=1min", 0, "passed: wall-p99 in work is "),
        ("page-faults/call=249.5", 123, "is 250, 0.20% above the budget of 249.5."),
        ("wall-p99=1ns", 123, "above the budget of 1 ns"),
    ],
)
def test_exit_status_and_message(workers, budget, status, said):
    run = run_hwmon("--budget", budget, *workers)
    assert (run.status, run.stdout) == (status, "done\n") and said in run.stderr


def test_a_saved_result_has_its_checks_and_takes_new_ones(measure, workers, scratch):
    run = measure("--budget", "page-faults=10", *workers)
    (check,) = run.report["budgets"]
    assert run.stderr == f"hwmon: {check.pop('message')}\n"
    figures = {"budget": 10, "value": 1000, "status": "counted", "outcome": "failed"}
    assert check == {"region": "work", "figure": FAULTS, **figures}
    report = "--report", scratch / "report0.json"
    assert run_hwmon(*report).status == run_hwmon(*report, "--budget=page-faults=1k").status == 0
    assert run_hwmon(*report, "--budget=page-faults=999", "--format=csv").status == 123
    assert run_hwmon(*report, "--budget=cycles=1").status == 2
    for format in ("html", "markdown"):
        assert (
            "above the budget of 9."
            in run_hwmon(*report, "--budget=page-faults=9", "--format", format).stdout
        )


def test_the_commands_own_failure_comes_first():
    assert run_hwmon("--budget", "page-faults=1", "sh", "-c", "exit 7").status == 7


def test_every_step_of_a_sweep_is_checked(steps):
    run = run_hwmon("--sweep", "N=1,2", "--budget", "page-faults=5", *steps, input="9 0 3 0")
    assert run.status == 123 and re.findall(r"(\w+): page-faults", run.stderr) == ["failed", "passed"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--budget", "wall=2"], "wall is a time, so give its unit"),
        (["--budget", "task-clock/call=5k"], "is a time, so give its unit"),
        (["--budget", "page-faults=2s"], "is not a time"),
        (["--budget", "page-faults=5%"], "use --fail-above"),
        (["--budget", "page-faults=-1"], "expected WHAT=VALUE"),
        (["--budget", "page-faults=1,5"], "expected WHAT=VALUE"),
        (["--budget", "page-faults=1e999"], "too large"),
        (["--budget", ""], "expected WHAT=VALUE"),
        (["--budget", "a/" * 9000], "longer than"),
        (["--budget", "minor-faults=1"], "add it to -e"),
        (["--budget", "instructions=1", "-e", "page-faults"], "--simulate"),
        (["--budget", "wall-p99=1s"], "needs a function"),
        (["--budget", "wall=1s", "--simulate"], "a simulation has no times"),
    ],
)
def test_a_budget_that_cannot_be_checked_is_refused_before_the_run(scratch, arguments, cause):
    (scratch / "out.md").write_text("kept")
    run = run_hwmon("-o", scratch / "out.md", *arguments, "echo", "started")
    assert (run.status, run.stdout, (scratch / "out.md").read_text()) == (2, "", "kept")
    assert cause in run.stderr


def test_amounts_as_people_write_them():
    chance = random.Random(26)
    units = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "S": 1e9, "min": 6e10}
    for _ in range(500):
        texts, expected = [], []
        for _ in range(chance.randint(1, 3)):
            figure = chance.choice(["wall-p99", "Task-Clock/call", "cycles/call", "cpu/event=0x3c,umask=1/"])
            is_time = figure[0] in "wT"
            unit, factor = chance.choice(list((units if is_time else {"": 1, "K": 1e3, "M": 1e6}).items()))
            number = chance.randrange(10 ** chance.randint(1, 8))
            spelled = format(number, chance.choice(["", ",", "_", ".1f", ".8e"]))
            space = chance.choice(["", " "])
            texts.append(space.join(["", figure, "=", spelled, unit, ""]))
            expected.append((figure, pytest.approx(number * factor, rel=1e-14)))
        assert list(parse_budgets(",".join(texts) + chance.choice(["", ",", ", "]))) == expected
    assert parse_budgets("wall=4.1ms, wait=0") == (("wall", 4_100_000), ("wait", 0))


def test_any_text_is_parsed_or_refused():
    chance, parsed = random.Random(1), 0
    pieces = ["wall", "x", "=", "=", "1", "000", ",", ".", "e", "ms", "k", "/", "call", " ", "_", "٣", "\n"]
    for _ in range(3000):
        try:
            parsed += bool(parse(["--budget", "x=" + "".join(chance.choices(pieces, k=4)), "true"]).budgets)
        except UsageError as error:
            assert "could not convert" not in str(error)
    assert 0 < parsed < 1000


def outcome(count, figure=FAULTS, **fields):
    whole = region([count])
    whole = whole._replace(total=whole.total._replace(metrics={"page-faults/call": count.value or 0}))
    (check,) = with_checks(result(whole, **fields), [Budget(figure, 100)]).budgets
    return check.outcome, check.message


def test_only_a_figure_that_decides_the_matter_gives_a_verdict():
    low, high = Count(50, Status.PARTIAL), Count(150, Status.PARTIAL)
    assert outcome(low)[0] == outcome(NOT_COUNTED)[0] == outcome(high, "page-faults/call")[0] == "unknown"
    assert outcome(high) == ("failed", "page-faults in work is at least 150, 50% above the budget of 100.")
    assert outcome(Count(50), exit=Exit(1, None))[0] == "unknown"
    assert "is about 50," in outcome(Count(50, Status.SCALED, 0.5))[1]


def test_an_estimated_wall_time_is_called_one():
    assert (
        "is about 1.00 µs" in outcome(Count(1), "wall", notes=(Note("active-time-estimated", "", "work"),))[1]
    )


def test_a_globs_unused_functions_are_passed_over_unless_they_are_all():
    def outcomes(*regions):
        return [(c.region, c.outcome) for c in with_checks(result(*regions), [Budget(FAULTS, 5)]).budgets]

    unused, named = region([None], "unused", is_named=False), region([None], "named")
    assert outcomes(unused, region([1]), named) == [("work", "passed"), ("named", "unknown")]
    assert outcomes(unused) == [("unused", "unknown")]


def test_the_worst_of_many_regions_are_shown():
    checks = with_checks(result(*(region([n], f"f{n}") for n in range(100))), [Budget(FAULTS, 50)]).budgets
    lines = verdicts(checks)
    assert [message.split()[2] for _, message in lines] == [*(f"f{n}" for n in range(99, 89, -1)), "f50"]
    assert lines[-2][1].endswith("(39 more regions likewise)") and len(verdicts(checks, True)) == 100
