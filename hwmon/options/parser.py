"""From the words of a command line to a Request."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hwmon.analysis.budgets import Budget
from hwmon.errors import UsageError
from hwmon.options import rules
from hwmon.options.declarations import OPTIONS
from hwmon.options.getopt import Texts, split_arguments
from hwmon.options.planning import Given, make_plan
from hwmon.plan import Plan, Sweep
from hwmon.report.formats import SUFFIXES
from hwmon.report.style import Style

# Saying these changes nothing, so they go with anything.
_DEFAULTS = {"--repeat": 1, "--engine": "auto", "--trigger-scope": "thread"}
_TRACE_LIMIT_MB = 256
_FORMATS_OF_RESULTS = {"csv": "CSV", "html": "HTML", "markdown": "Markdown"}


class Request(NamedTuple):
    """`action` is the option that says what to do, or None to measure; `subjects` is what it acts on."""

    action: str | None
    subjects: tuple[str, ...] = ()
    plan: Plan = Plan()
    style: Style = Style()
    outfile: str | None = None
    stacks_file: str | None = None
    append: bool = False
    baseline: str | None = None
    limits: tuple[tuple[str, float], ...] = ()
    ignore_noise: bool = False
    budgets: tuple[Budget, ...] = ()
    sweep: Sweep | None = None
    trace_file: str | None = None
    trace_limit: int = 0
    debug: bool = False


def parse(arguments: Sequence[str]) -> Request:
    texts, rest = split_arguments(arguments)
    for name in ("--help", "--version"):
        if name in texts:
            return Request(name)
    given = _read_values(texts)
    action = rules.choose_action(given)
    rules.check_combination(given)
    if action is None:
        rules.check_target(given, rest)
    if given.get("--outfile", "-") == given.get("--smpl-outfile") != "-":
        raise UsageError("--outfile and --smpl-outfile name the same file. Give each its own.")
    if "--trace" in given and given["--trace"] in (given.get("--outfile"), given.get("--smpl-outfile")):
        raise UsageError("--trace names the same file as another output. Give each its own.")
    plan = make_plan(given, rest)
    rules.check_narrowing(plan.triggers, has_top=bool(plan.top))
    return Request(
        action=action,
        subjects=_subjects(action, given, rest),
        plan=plan,
        style=_style(action, given),
        outfile=given.get("--outfile"),
        stacks_file=given.get("--smpl-outfile"),
        append="--append" in given,
        baseline=given.get("--baseline"),
        limits=tuple(limit for limits in given.get("--fail-above", ()) for limit in limits),
        ignore_noise="--ignore-noise" in given,
        budgets=tuple(dict.fromkeys(budget for budgets in given.get("--budget", ()) for budget in budgets)),
        sweep=given.get("--sweep"),
        trace_file=given.get("--trace"),
        trace_limit=given.get("--trace-limit", _TRACE_LIMIT_MB) * 1_000_000,
        debug="--debug" in given,
    )


def _read_values(texts: Texts) -> Given:
    given: dict[str, Any] = {}
    for name, option in OPTIONS.items():
        if name in texts and not option.metavar:
            given[name] = True
        elif name in texts:
            given[name] = (
                tuple(map(option.read, texts[name])) if option.multiple else option.read(texts[name][-1])
            )
    return {name: value for name, value in given.items() if _DEFAULTS.get(name) != value}


def _subjects(action: str | None, given: Given, rest: tuple[str, ...]) -> tuple[str, ...]:
    match action:
        case None | "--check-events-only":
            return ()
        case "--report":
            return (*given[action], *rest)
        case "--print-syms" if not rest:
            raise UsageError("--print-syms needs a program: hwmon --print-syms[=REGEX] PROGRAM.")
        case "--print-syms":
            return rest[0], given[action]
        case "--show-events" | "--long-show-events" if len(rest) == 1 and not given[action]:
            return (OPTIONS[action].read(rest[0]),)
        case _ if rest:
            raise UsageError(f"{action} runs no command, so {rest[-1]!r} has no meaning here.")
        case "--info" | "--self-test":
            return ()
        case _:
            return (given[action],)


def _style(action: str | None, given: Given) -> Style:
    _, dot, suffix = given.get("--outfile", "").lower().rpartition(".")
    format = given.get("--format") or SUFFIXES.get(suffix if dot else "", "table")
    if format in _FORMATS_OF_RESULTS and action not in (None, "--report"):
        raise UsageError(f"{action} has no {_FORMATS_OF_RESULTS[format]} form. Use --format json.")
    if format == "markdown" and "--print-interval" in given:
        raise UsageError("--print-interval cannot go with Markdown, which is a summary. Use --format csv.")
    for name in ("--append", "--print-interval"):
        if format == "html" and name in given:
            raise UsageError(
                f"{name} cannot go with HTML, which is one whole page. Write -o FILE.json, "
                "and make the page from that with --report."
            )
    numbers = next((name[2:].partition("-")[0] for name in rules.NUMBER_FORMATS if name in given), None)
    return Style(
        format=format,
        numbers=numbers or ("plain" if format == "pfmon" else "us"),
        header="--with-header" in given,
        show_time="--show-time" in given,
        verbose="--verbose" in given or "--debug" in given,
        totals_only="--aggregate-results" in given,
        own_metrics=tuple(text.partition("=")[0].strip() for text in given.get("--metric", ())),
    )
