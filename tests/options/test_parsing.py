"""From words to a plan."""

import contextlib
import random
import re
import shlex

import pytest

from hwmon.errors import UsageError
from hwmon.options.declarations import OPTIONS
from hwmon.options.parser import parse
from hwmon.options.retired import PERF_STAT, REASONS
from hwmon.plan import (
    FOLLOW_ALL,
    FOLLOW_NONE,
    NO_LIMIT,
    EventRequest,
    GateSettings,
    Plan,
    Sampling,
    Span,
    Triggers,
)


def plan(line):
    return parse(shlex.split(line)).plan


def test_the_pfmon_command_line():
    line = (
        "-uk --verb --follow-pthread --trigger-code-start=producto --trigger-code-stop=producto "
        "--trigger-code-follow -eA,B ./prog args"
    )
    assert plan(line) == Plan(
        command=("./prog", "args"),
        events=EventRequest(sets=("A,B",), levels=("uk",)),
        triggers=Triggers(regions=(Span("producto", "producto", follow=True),)),
        follow=FOLLOW_NONE._replace(pthread=True),
        verbose=True,
    )


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("ls -l --help", ("ls", "-l", "--help")),
        ("-- -odd -- x", ("-odd", "--", "x")),
        ("--follow-exec ./prog", ("./prog",)),
        ("-f -x prog ''", ("prog", "")),
        ("-vuke cycles prog", ("prog",)),
    ],
)
def test_options_end_at_the_command(line, command):
    assert plan(line).command == command


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("-t 1.5", {"timeout": 1.5}),
        ("-t ' 500MS '", {"timeout": 0.5}),
        ("--print-int 250", {"interval": 0.25}),
        ("-r3", {"repeat": 3}),
        ("-r 5 -t 1 --repeat=3 -t 2", {"repeat": 3, "timeout": 2}),
        ("-r 1 --engine auto", {}),
        ("--debug", {"verbose": True}),
        ("--no-cmd-output --aggr", {"quiet_command": True, "aggregate": True}),
        ("--exec-split", {"split_exec": True}),
        ("--symbol-file a --symbol-file b", {"symbol_files": ("a", "b")}),
        ("--pin-command --cpu-list '3, 0-1,'", {"pin": (0, 1, 3)}),
        ("--cpu-list 1", {"events": EventRequest(cpus=(1,))}),
        ("--system-wide", {"events": EventRequest(cpus=())}),
        ("--system-wide --pin --cpu-list 1", {"events": EventRequest(cpus=(1,)), "pin": (1,)}),
        ("-k", {"events": EventRequest(levels=("k",))}),
        ("-3 -0", {"events": EventRequest(levels=("uk",))}),
        ("-ea,b -e=c --priv-levels KU,0", {"events": EventRequest(("a,b", "c"), ("uk", "k"))}),
        ("-ea,b --priv-levels ,k", {"events": EventRequest(("a", "b"), ("u", "k"))}),
        ("--metric x=a/b --exact", {"events": EventRequest(metrics=("x=a/b",), exact=True)}),
        ("--switch-timeout 4 --event-tables d", {"events": EventRequest(tables="d", switch_ms=4)}),
        ("--no-follow", {"follow": FOLLOW_NONE}),
        ("--follow-all --follow-fork", {}),
        ("--follow-fork --follow-vfork", {"follow": FOLLOW_NONE._replace(fork=True, vfork=True)}),
        ("--follow-exec=*cc", {"follow": FOLLOW_NONE._replace(exec=True, exec_pattern="*cc")}),
        ("--follow-exec-excl ld", {"follow": FOLLOW_NONE._replace(exec=True, exec_exclude="ld")}),
        ("--follow-all --follow-exec=^cc", {"follow": FOLLOW_ALL._replace(exec_pattern="^cc")}),
        ("--trigger-start-delay 2", {"gate": GateSettings(delay=2)}),
        ("--dont-start --control fd:3,4", {"gate": GateSettings(start=False, control="fd:3,4")}),
        ("--smpl-per-function", {"sampling": Sampling()}),
        ("--resolve-addresses", {"sampling": Sampling(per_function=False)}),
        ("--resolve-addr --smpl-per-func --smpl-show-top 3", {"sampling": Sampling(top=3)}),
        ("--short-smpl-periods 5 --smpl-outfile s", {"sampling": Sampling(5, stacks=True)}),
        ("--short-smpl-periods 5 --long-smpl-periods 0x10,", {"sampling": Sampling(16)}),
        (
            "-f a --trigger-scope Process --engine RING --skip-calls 0 --max-calls 2",
            {"triggers": Triggers(("a",), "process", "ring", 0, 2)},
        ),
        (
            "--trigger-data-stop-address v --trigger-data-wo --trigger-data-repeat --trigger-data-follow "
            "--trigger-code-start-addr 0x10 --trigger-code-repeat -f a",
            {"triggers": Triggers(("a", Span("0x10", None, True), Span(None, "v", True, True, "w")))},
        ),
        ("--trigger-data-start v", {"triggers": Triggers((Span("v", None, access="rw"),))}),
        ("--trigger-data-start v --trigger-data-ro", {"triggers": Triggers((Span("v", None, access="r"),))}),
    ],
)
def test_options_set_only_their_own_fields(options, fields):
    assert plan(f"{options} prog") == Plan(command=("prog",), **fields)


@pytest.mark.parametrize(
    "names",
    [
        ["a", "b"],
        ["f(int, char)", "g<a, b<c, d>>"],
        ["A::operator,", "b"],
        ["A::operator<(A, A)", "A::operator>>", "A::operator->", "A::operator()(int, int)", "b"],
        ["solve_[a,b]*", "pkg.(*T).Run"],
    ],
)
def test_function_lists_split_only_between_names(names):
    typed = " , ".join([*names, names[0]]) + " ,"
    assert parse(["-f", typed, "prog"]).plan.triggers.regions == tuple(names)


@pytest.mark.parametrize(
    ("line", "format"),
    [("-o a.JSON", "json"), ("-o a.csv", "csv"), ("-o json", "table"), ("-o a.csv --format pfmon", "pfmon")],
)
def test_the_suffix_chooses_the_format(line, format):
    assert parse([*line.split(), "prog"]).style.format == format


def test_options_may_follow_the_files_of_a_report():
    request = parse(["--report", "a", "b", "--format", "csv", "c", "--report=d"])
    assert (sorted(request.subjects), request.style.format) == (["a", "b", "c", "d"], "csv")


def test_limits():
    request = parse(shlex.split("--baseline b --fail-above ' a = 2% ,cpu/event=1,inv=1/u=0.5,' prog"))
    assert request.limits == (("a", 2), ("cpu/event=1,inv=1/u", 0.5))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "nothing to measure"),
        ("--folow-fork prog", "Did you mean --follow-fork"),
        ("-z prog", "unknown option -z"),
        ("-events a prog", "needs two dashes"),
        ("--ver prog", "--verbose, --version"),
        ("--exact=1 prog", "takes no value"),
        ("-e", "needs a value"),
        ("-f , prog", "empty"),
        ("-o '' prog", "empty"),
        ("--trigger-code-start a --trigger-code-start b prog", "takes one value"),
        ("-p 1 2", "Separate PIDs with commas"),
        ("-p ''", "found no process"),
        ("-p 1,x", "whole number"),
        ("--children prog", "without --attach-task"),
        ("--follow-exec=a --follow-exec=b prog", "takes one value"),
        ("-p 0", "from 1"),
        ("-p 99999999999", "to 2147483647"),
        ("-p 1 -r 2", "cannot be run again"),
        ("-p 1 --exact", "cannot be run again"),
        ("-p 1 --system-wide", "one process or whole CPUs"),
        ("-p 1 --no-cmd-output", "as it is"),
        ("-t -1 prog", "expected a time"),
        ("-t 0 prog", "expected a time"),
        ("-t nan prog", "expected a time"),
        ("-t 1e999 prog", "expected a time"),
        ("-t 1,5 prog", "expected a time"),
        ("-r 2.5 prog", "whole number"),
        ("--cpu-list 0-99999999999 prog", "below 8192"),
        ("--cpu-list 3-1 prog", "backwards"),
        ("--cpu-list x prog", "such as 0,2-5"),
        ("-l(", "not a regular expression"),
        ("-l *miss*", r"write \.\*"),
        ("--follow-exec=( prog", "not a regular expression"),
        ("--format xml prog", "one of table, pfmon, csv, json"),
        ("--priv-levels x prog", "u, k or uk"),
        ("-e a --priv-levels u,k prog", "2 levels for 1 -e"),
        ("--long-smpl-periods 1,2 prog", "one period"),
        ("--skip-calls 1 prog", "without --function"),
        ("--engine ring prog", "without --function"),
        ("--trigger-code-repeat prog", "without --trigger-code-start"),
        ("--trigger-data-ro prog", "without --trigger-data-start"),
        ("--trigger-data-start v --trigger-data-ro --trigger-data-wo prog", "leave both out"),
        ("--pin-command prog", "without --cpu-list"),
        ("--dont-start prog", "Add --control fifo:FILE"),
        ("-o a --smpl-outfile a prog", "the same file"),
        ("--append prog", "without --outfile"),
        ("--no-follow --follow-fork prog", "cannot go with"),
        ("--follow-fork --exec-split-results prog", "Add --follow-exec"),
        ("--us-counter-format --hex-counter-format prog", "one number format"),
        ("--print-interval 10 -r 2 prog", "single run"),
        ("--system-wide -f a", "needs a command"),
        ("--system-wide -r 2", "runs that end"),
        ("--fail-above a=1 prog", "without --baseline"),
        ("--baseline b --fail-above a prog", "EVENT=PERCENT"),
        ("--baseline b --fail-above a=-1 prog", "EVENT=PERCENT"),
        ("--baseline b --fail-above a=2,5 prog", "EVENT=PERCENT"),
        ("--baseline b --fail-above a=1e999 prog", "too large"),
        ("-l -I", "no effect with"),
        ("-I prog", "runs no command"),
        ("-l --format csv", "no CSV form"),
        ("--print-syms", "needs a program"),
        ("--report a -f b", "no effect with --report"),
    ],
)
def test_refusals_name_the_cause(line, message):
    with pytest.raises(UsageError, match=message):
        plan(line)


def test_retired_pfmon_options_are_refused_with_their_reason():
    for name, reason in REASONS.items():
        with pytest.raises(UsageError, match=re.escape(reason)):
            parse([f"{name}=1" if len(name) > 2 else name, "prog"])


def test_perf_stats_options_are_refused_with_their_counterpart():
    for name, advice in PERF_STAT.items():
        with pytest.raises(UsageError, match=f"{name} is perf stat's option. In hwmon, {advice}"):
            parse([name, "prog"])


def test_any_words_give_a_request_or_a_usage_error():
    chance = random.Random(1)
    spellings = [spelling for option in OPTIONS.values() for spelling in option.spellings]
    values = [
        "",
        " ",
        "-",
        "--",
        "=",
        ",",
        "1",
        "-1",
        "0x",
        "²",
        "9" * 5000,
        "a=1",
        "(",
        "\udcff",
        "u,k",
        "1-2",
    ]
    accepted = 0
    for _ in range(1500):
        words = []
        for _ in range(chance.randrange(4)):
            option, value = chance.choice(spellings)[: chance.choice([6, 99, 99])], chance.choice(values)
            words += chance.choice([[option], [option, value], [f"{option}={value}"]])
        with contextlib.suppress(UsageError):
            parse([*words, "prog"])
            accepted += 1
    assert 400 < accepted < 1400


@pytest.mark.parametrize(
    ("text", "limit"), [("10", 10), ("2.5%", 2.5), ("' 0 % '", 0), ("none", NO_LIMIT), ("NONE", NO_LIMIT)]
)
def test_slowdown_limit(text, limit):
    given = plan(f"-f work --slowdown-limit {text} prog")
    assert given.slowdown_limit(is_named=True) == given.slowdown_limit(is_named=False) == limit


@pytest.mark.parametrize(
    ("line", "named", "matched"),
    [("-f w* prog", NO_LIMIT, 10), ("-f w* -p 1", 10, 10), ("-f w* --engine patch prog", NO_LIMIT, NO_LIMIT)],
)
def test_default_slowdown_limit(line, named, matched):
    assert [plan(line).slowdown_limit(is_named) for is_named in (True, False)] == [named, matched]


def test_exclusions_add_up():
    triggers = plan("-f * --exclude 'a*, f<int, int>' --exclude=b --exclude b --no-inlined prog").triggers
    assert (triggers.exclude, triggers.no_inlined) == (("a*", "f<int, int>", "b"), True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *((f"-f w --slowdown-limit={text}", "expected a percentage") for text in ("-1", "", "nan", "1e9")),
        ("--slowdown-limit 5", "no effect without --function"),
        ("--exclude w", "no effect without a glob or --top"),
        ("-f w --exclude w", "named by itself is always counted"),
        ("--top 3 --no-inlined", "no effect without a glob"),
        ("-f w* --exclude ''", "it is empty"),
        ("-f w* --exclude 0x1139", "none of those"),
    ],
)
def test_limits_and_exclusions_that_are_refused(options, words):
    with pytest.raises(UsageError, match=words):
        plan(f"{options} prog")


def test_a_prefix_that_two_options_share_is_refused_with_both():
    with pytest.raises(UsageError, match="--se is ambiguous: it may be --session-timeout, --self-test"):
        parse(["--se", "2", "true"])
