"""Which options go together. A combination that would be ignored is refused instead."""

from collections.abc import Collection, Sequence

from hwmon.errors import UsageError
from hwmon.options.declarations import GROUPS, OPTIONS
from hwmon.plan import Triggers
from hwmon.symbols.names.location import parse_exclusions, parse_location

CODE_EDGES = ("--trigger-code-start", "--trigger-code-stop")
DATA_EDGES = ("--trigger-data-start", "--trigger-data-stop")
FOLLOWING = tuple(name for name in OPTIONS if name.startswith("--follow-"))
SAMPLING = tuple(option.long for option in GROUPS["Sampling (any of these turns it on)"])
NUMBER_FORMATS = ("--us-counter-format", "--eu-counter-format", "--hex-counter-format")

_TRIGGERS = ("--function", "--top", *CODE_EDGES, *DATA_EDGES)
_RERUNS = ("--repeat", "--exact", "--sweep")
_ABOUT_A_COMMAND = ("--pin-command", "--no-cmd-output")
_ABOUT_A_PROCESS = (*_TRIGGERS, *FOLLOWING, "--no-follow", "--exec-split-results", *_ABOUT_A_COMMAND)
_WRITING = ("--outfile", "--append", "--format", "--verbose", "--debug")
_LISTING = (*_WRITING, "--user-level", "--kernel-level", "--event-tables", "--system-wide", "--cpu-list")
_DRAWING = (*_WRITING, *NUMBER_FORMATS, "--aggregate-results", "--with-header", "--show-time")
_CHECKING = ("--baseline", "--fail-above", "--ignore-noise", "--budget")
# Any other option is refused with --simulate, so that a new one is not ignored there.
_SIMULATING = (
    *(option.long for option in GROUPS["Comparing"]),
    *_WRITING,
    *NUMBER_FORMATS,
    *_ABOUT_A_COMMAND,
    *("--simulate", "--cache-model", "--events", "--user-level", "--metric", "--function", "--symbol-file"),
    *("--exclude", "--no-inlined", "--profile", "--smpl-per-function", "--smpl-per-line", "--smpl-show-top"),
    *("--follow-all", "--aggregate-results", "--with-header", "--show-events", "--long-show-events"),
)

# What hwmon can do instead of measuring, and the other options that each of these heeds.
ACTIONS: dict[str, Collection[str]] = {
    "--info": (*_WRITING, "--attach-task", "--function", "--events"),
    "--self-test": (*_WRITING, "--events"),
    "--show-events": (*_LISTING, "--simulate"),
    "--long-show-events": (*_LISTING, "--simulate"),
    "--event-info": _LISTING,
    "--print-syms": (*_WRITING, "--symbol-file"),
    "--report": (*_DRAWING, *_CHECKING, "--trace", "--metric", "--label"),
    "--check-events-only": OPTIONS,
}

_NEEDS: Sequence[tuple[Sequence[str], Sequence[str]]] = [
    (("--skip-calls", "--max-calls", "--trigger-scope", "--engine", "--slowdown-limit"), _TRIGGERS),
    (("--trigger-code-repeat", "--trigger-code-follow"), (*CODE_EDGES, "--function")),
    (
        ("--trigger-data-repeat", "--trigger-data-follow", "--trigger-data-ro", "--trigger-data-wo"),
        DATA_EDGES,
    ),
    (("--pin-command",), ("--cpu-list",)),
    (("--trace-limit",), ("--trace",)),
    (("--cache-model",), ("--simulate",)),
    (("--children",), ("--attach-task",)),
    (("--append",), ("--outfile", "--smpl-outfile")),
    (("--fail-above",), ("--baseline",)),
    (("--ignore-noise",), ("--fail-above",)),
]

_CONFLICTS: Sequence[tuple[Sequence[str], Sequence[str], str]] = [
    (("--attach-task",), ("--pin-command",), "hwmon leaves a running process as it is"),
    (("--attach-task",), ("--sweep",), "a running process cannot be run again with another environment"),
    (("--attach-task",), ("--system-wide", "--cpu-list"), "count either one process or whole CPUs"),
    (("--no-follow",), (*FOLLOWING, "--exec-split-results"), "follow either nothing or what you name"),
    (("--trigger-data-ro",), ("--trigger-data-wo",), "leave both out to fire on reads and writes"),
    (("--dont-start",), ("--trigger-start-delay",), "counting starts either on command or after a delay"),
    (("--print-interval",), _RERUNS, "intervals belong to a single run"),
    (("--trace",), _RERUNS, "a trace holds a single run"),
    (("--exact",), ("--switch-timeout",), "with --exact, events never take turns"),
    (("--smpl-per-line",), ("--smpl-per-function", "--resolve-addresses"), "choose one kind of row"),
    (
        ("--profile",),
        _TRIGGERS,
        "it looks at the whole program. Run it first, and then count what it suggests",
    ),
    (("--profile",), ("--system-wide",), "it follows one program. --smpl-outfile gives the stacks of all"),
    (("--exact",), SAMPLING, "sampling uses only the first event"),
    (("--sweep",), ("--label",), "each result is labelled with its value"),
    (("--sweep",), ("--smpl-outfile",), "one file cannot tell the runs apart"),
    (NUMBER_FORMATS, NUMBER_FORMATS, "choose one number format"),
]


def choose_action(given: Collection[str]) -> str | None:
    """The option that says what to do, or None to measure."""
    action = next((name for name in ACTIONS if name in given), None)
    for name in given:
        if action and name != action and name not in ACTIONS[action]:
            raise UsageError(f"{name} has no effect with {action}. Leave one of them out.")
    return action


def _check_simulation(given: Collection[str]) -> None:
    if "--attach-task" in given:
        raise UsageError("--simulate cannot attach: Valgrind must start the program. Give its command.")
    for name in given:
        if name not in _SIMULATING and not (name == "--cpu-list" and "--pin-command" in given):
            raise UsageError(
                f"{name} cannot go with --simulate, which counts the user code of a whole command, of each "
                "-f, or by function or line, and has no times or samples. Leave one of them out."
            )


def check_combination(given: Collection[str]) -> None:
    if "--simulate" in given:
        _check_simulation(given)
    for names, others, reason in _CONFLICTS:
        for name in (name for name in names if name in given):
            for other in others:
                if other in given and other != name:
                    raise UsageError(f"{name} cannot go with {other}: {reason}.")
    for names, needed in _NEEDS:
        for name in names:
            if name in given and not any(other in given for other in needed):
                raise UsageError(f"{name} has no effect without {' or '.join(needed)}.")
    if "--info" in given and "--attach-task" not in given:
        for name in {"--function", "--events"}.intersection(given):
            raise UsageError(f"{name} has no effect with --info, unless that is about a process. Add -p PID.")
    if "--trace" in given and not any(name in given for name in (*_TRIGGERS, "--report")):
        raise UsageError("--trace has no calls to write. Name a function with -f, or add --top 10.")
    if "--report" in given and "--trace" in given:
        for name in set(given) - {"--report", "--trace", "--debug"}:
            raise UsageError(f"{name} has no effect when --report merges traces. Leave it out.")
    if "--top" in given and "--check-events-only" not in given and "--control" in given:
        raise UsageError("--top cannot go with --control, which steers one run. Name the functions with -f.")
    if "--dont-start" in given and "--control" not in given:
        raise UsageError(
            "with --dont-start alone, nothing could switch counting on. Add --control fifo:FILE and write "
            "enable to that FIFO, or leave --dont-start out: a trigger such as -f waits by itself."
        )


def check_narrowing(triggers: Triggers, has_top: bool) -> None:
    """--exclude and --no-inlined never drop a function that is named by itself, so they need a glob."""
    if not (triggers.exclude or triggers.no_inlined):
        return
    parse_exclusions(triggers.exclude)
    if any(isinstance(region, str) and parse_location(region).is_glob for region in triggers.regions):
        return
    step = "A function that is named by itself is always counted. Give a glob, such as -f 'program:*'."
    if triggers.no_inlined:
        raise UsageError(f"--no-inlined has no effect without a glob. {step}")
    if not has_top:
        raise UsageError(f"--exclude has no effect without a glob or --top. {step}")


def check_target(given: Collection[str], command: Sequence[str]) -> None:
    """A measurement has one target: a command, a process or the whole machine."""
    if "--attach-task" in given:
        _check_attach(given, command)
    if command or "--attach-task" in given:
        return
    if "--simulate" in given:
        raise UsageError("--simulate needs a command to run.")
    if "--system-wide" not in given and "--cpu-list" not in given:
        raise UsageError(
            "nothing to measure. Give a command, -p PID or --system-wide; hwmon --help has examples."
        )
    for name in (*_ABOUT_A_PROCESS, "--sweep"):
        if name in given:
            raise UsageError(f"{name} needs a command to run.")
    for name in _RERUNS:
        if name in given and "--session-timeout" not in given:
            raise UsageError(f"{name} needs runs that end. Give a command or -t SECONDS.")


def _check_attach(given: Collection[str], command: Sequence[str]) -> None:
    if command and command[0].strip(",").replace(",", "").isdecimal():
        raise UsageError(
            f"{command[0]} would be run as a command. Separate PIDs with commas, or quote the list."
        )
    reasons = dict.fromkeys(_RERUNS, "a running process cannot be run again")
    reasons["--no-cmd-output"] = "hwmon leaves a running process as it is"
    for name, reason in reasons.items():
        if name in given and not command:
            raise UsageError(f"--attach-task cannot go with {name} unless a command follows: {reason}.")
