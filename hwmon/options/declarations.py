"""Every option, grouped by task. --help, the manual and shell completion all come from here."""

from collections.abc import Callable, Sequence
from typing import Any

from hwmon.errors import UsageError
from hwmon.options import values
from hwmon.options.budgets import parse_budgets
from hwmon.options.cache_model import parse_caches
from hwmon.plan import parse_slowdown_limit
from hwmon.report.formats import FORMATS
from hwmon.triggers import engine_names


class Option:
    """Declared as it reads in the help: "-x --name", "--name VALUE", "--name a|b" or "--name[=VALUE]"."""

    def __init__(
        self, usage: str, help: str, parse: Callable[[str], object] = values.name, multiple: bool = False
    ) -> None:
        words = usage.replace("[=", " ").rstrip("]").split()
        self.spellings = [word for word in words if word.startswith("-")]
        self.metavar = None if words == self.spellings else words[-1]
        self.long = next(spelling for spelling in self.spellings if spelling.startswith("--"))
        self.optional = "[=" in usage
        self.choices = self.metavar.split("|") if self.metavar and "|" in self.metavar else []
        self.help = help
        self.parse = parse
        self.multiple = multiple

    def read(self, text: str) -> Any:
        try:
            if not self.choices:
                return self.parse(text)
            if text.strip().lower() not in self.choices:
                raise ValueError(f"expected one of {', '.join(self.choices)}")
            return text.strip().lower()
        except ValueError as error:
            raise UsageError(f"bad value {text!r} for {self.long}: {error}.") from None


def _location(kind: str, edge: str) -> str:
    stem = f"--trigger-{kind}-{edge}"
    return f"{stem} {stem}-address {stem}-addresses LOCATION"


GROUPS: dict[str, Sequence[Option]] = {
    "Target": [
        Option(
            "-p --attach-task PID",
            "Measure a running process until it exits, Ctrl-C or -t. It runs on afterwards. Repeatable, or "
            "`A,B`. A command after it runs unmeasured once counting is on, and its end stops the counting.",
            values.pids,
            multiple=True,
        ),
        Option("--children", "With -p, also measure the descendants that exist already."),
        Option("-t --session-timeout SECONDS", "Stop measuring after this long.", values.duration("s")),
        Option("--pin-command", "Bind the command to the CPUs of --cpu-list."),
        Option("--no-cmd-output", "Discard the command's output."),
    ],
    "Events": [
        Option(
            "-e --events EVENTS",
            "Count these events, as in `cycles,instructions`; `{a,b}` keeps a group together. "
            "Repeatable. Default: cycles, instructions, task-clock, page-faults.",
            multiple=True,
        ),
        Option("-u -3 --user-level", "Count in user code. This is the default."),
        Option("-k -0 --kernel-level", "Count in the kernel; -uk counts both."),
        Option("--priv-levels LEVELS", "u, k or uk for each -e, as in `u,k`.", values.privilege_levels),
        Option(
            "--metric NAME=FORMULA",
            "Show a formula over the events, as in `ipc=instructions/cycles`. Repeatable.",
            multiple=True,
        ),
        Option("--exact", "Rerun the command once for each group of events, so that nothing is estimated."),
        Option(
            "--switch-timeout MS",
            "How often events that do not fit together take turns.",
            values.duration("ms"),
        ),
        Option(
            "--simulate", "Get instructions, cache and branch events from Valgrind, without CPU counters."
        ),
        Option(
            "--cache-model CACHES",
            "The caches to simulate, each as SIZE:WAYS:LINE. "
            "Default: `l1i=32K:8:64,l1d=32K:8:64,ll=8M:16:64`.",
            parse_caches,
            multiple=True,
        ),
        Option("--event-tables DIR", "Also take event names from perf's JSON tables.", values.path),
        Option("--check-events-only", "Show how the events would be counted, and run nothing."),
        Option("-l --show-events[=REGEX]", "List the events that you can count here.", values.regex),
        Option("-L --long-show-events[=REGEX]", "List all events, with details.", values.regex),
        Option("-i --event-info EVENT", "Describe an event, and what it maps to on this CPU."),
        Option(
            "-I --info",
            "Check this machine: CPU, counters, debug registers and permissions. With -p, also say "
            "which engine that process would get, and why; -f and -e are heeded then.",
        ),
        Option("--self-test", "Count loops of known cost, and say which of this machine's events agree."),
    ],
    "Functions": [
        Option(
            "-f --function NAME",
            "Count only from this function's entry to its return, in every thread. Also `LIBRARY:NAME`, "
            "`NAME@VERSION` or a glob. Repeatable, with one region each.",
            values.names,
            multiple=True,
        ),
        Option(
            "--top N",
            "Find N functions that cover the time, and count them as -f would. A command runs twice.",
            values.whole_number(1, 1000),
        ),
        Option(
            "--exclude GLOB",
            "Leave these functions out of the globs and of --top, but not one that -f names by itself. "
            "Repeatable.",
            values.names,
            multiple=True,
        ),
        Option("--no-inlined", "A glob takes only functions that have code of their own."),
        Option(
            "--trigger-scope thread|process",
            "With `process`, all threads count while any one is in the region. This serves thread pools.",
        ),
        Option("--skip-calls N", "Leave out the first N calls.", values.whole_number(0)),
        Option("--max-calls N", "Count no more than N calls.", values.whole_number(1)),
        Option(
            "--slowdown-limit PERCENT",
            "How much hwmon may add to a thread's time after a first 50 ms, or `none`. Past it, the briefest "
            "functions are only counted. Default under `auto`: 10 for globs, --top and -p; otherwise none.",
            parse_slowdown_limit,
        ),
        Option(
            f"--engine {'|'.join(engine_names.CHOICES)}",
            "How calls are caught. `auto` patches the code, but takes breakpoints for pfmon's triggers.",
        ),
        Option(
            "--print-syms[=REGEX]",
            "List the functions of the program that follows, without running it.",
            values.regex,
        ),
        Option("--symbol-file FILE", "Also read symbols from here. Repeatable.", values.path, multiple=True),
    ],
    "Following (everything, unless one of these is given)": [
        Option("--follow-pthread", "Follow new threads."),
        Option("--follow-fork", "Follow forked processes."),
        Option("--follow-vfork", "Follow processes from vfork and posix_spawn."),
        Option(
            "--follow-exec[=PATTERN]",
            "Keep counting after an exec, or only in programs that match a regex or glob.",
            values.regex_or_glob,
        ),
        Option(
            "--follow-exec-exclude PATTERN",
            "Keep counting after an exec, except in programs that match.",
            values.regex_or_glob,
        ),
        Option("--follow-all", "Follow threads, fork, vfork and exec."),
        Option("--no-follow", "Count the first task only."),
        Option("--exec-split-results", "Start a new row at each exec."),
    ],
    "Start and stop": [
        Option(_location("code", "start"), "Start at this function, `FILE:LINE` or address."),
        Option(_location("code", "stop"), "Stop here. The start function again means: when it returns."),
        Option("--trigger-code-repeat", "Fire every time, not just the first."),
        Option("--trigger-code-follow", "Fire in every followed task, not just the first."),
        Option(_location("data", "start"), "Start when this variable or address is accessed."),
        Option(_location("data", "stop"), "Stop when this variable or address is accessed."),
        Option("--trigger-data-repeat", "Fire every time, not just the first."),
        Option("--trigger-data-follow", "Fire in every followed task, not just the first."),
        Option("--trigger-data-ro", "Fire on reads only."),
        Option("--trigger-data-wo", "Fire on writes only."),
        Option("--trigger-start-delay SECONDS", "Start counting after this long.", values.duration("s", 0)),
        Option("--dont-start", "Start with counting off, until --control turns it on."),
        Option(
            "--control CHANNEL",
            "Obey `enable` and `disable` from `fifo:CTL[,ACK]` or `fd:CTL[,ACK]`, as perf stat does.",
        ),
    ],
    "Output": [
        Option(
            "-o --outfile FILE",
            "Write the report here; `-` is stdout. `.json`, `.csv`, `.html` and `.md` choose the format. "
            "`%p`, `%h` and `%r` become the pid, host and MPI rank. "
            "Without one, ranks after the first add `.RANK` before the extension.",
            values.path,
        ),
        Option("--append", "Add to the file instead of replacing it."),
        Option(f"--format {'|'.join(FORMATS)}", "The report goes to stderr, or to stdout for pfmon."),
        Option(
            "--trace FILE",
            "Write each call with its counts, as Chrome trace JSON for Perfetto. "
            "With --report, merge the ranks' traces into FILE.",
            values.path,
        ),
        Option(
            "--trace-limit MB", "Stop the trace at this size. Default: 256.", values.whole_number(1, 10**6)
        ),
        Option("--aggregate-results", "Show only totals."),
        Option("--with-header", "Begin with the machine, the command and the events."),
        Option("--show-time", "Show the elapsed time and, in the table, each thread's time in the region."),
        Option("--us-counter-format", "Write counts as 1,234,567."),
        Option("--eu-counter-format", "Write counts as 1.234.567."),
        Option("--hex-counter-format", "Write counts as 0x12d687."),
        Option(
            "--print-interval MS",
            "Report each interval's counts as it ends. On a terminal, the table is a live view.",
            values.duration("ms"),
        ),
        Option(
            "-v --verbose",
            "Show every note, region and thread, and tell of symbols, registers and tasks.",
        ),
        Option("--debug", "As --verbose, and show a traceback with any error."),
    ],
    "Whole machine": [
        Option("--system-wide", "Count everything that runs, with a row for each CPU."),
        Option(
            "--cpu-list LIST",
            "The CPUs to count, or to bind to with --pin-command: `0,2-5`.",
            values.cpu_list,
        ),
    ],
    "Sampling (any of these turns it on)": [
        Option(
            "--profile",
            "Show where all of the time goes, by call path, running or waiting. With -p, it looks for 3 s.",
        ),
        Option("--smpl-per-function", "Show the functions in which the first event happens most."),
        Option("--smpl-per-line", "Show the source lines, with their text. Build with -g."),
        Option("--resolve-addresses", "Show single addresses, each with its function."),
        Option("--long-smpl-periods N", "Take a sample every N events.", values.period),
        Option("--short-smpl-periods N", "The same, where no long period is given.", values.period),
        Option("--smpl-show-top N", "Show the top N places. Default: 10.", values.whole_number(1)),
        Option("--smpl-outfile FILE", "Write folded stacks for flame-graph tools.", values.path),
    ],
    "Comparing": [
        Option("-r --repeat N", "Run N times, and show the mean and spread.", values.whole_number(1, 10**6)),
        Option(
            "--sweep NAME=A,B,C",
            "Run once for each value of an environment variable, and show the speed-up and efficiency.",
            values.sweep,
        ),
        Option("--label TEXT", "Name this result in comparisons."),
        Option(
            "--report FILE",
            "Show a saved JSON result. Further files, as from MPI ranks, are merged with it. "
            "Results with different labels are set side by side.",
            values.path,
            multiple=True,
        ),
        Option("--baseline FILE", "Show the change from a saved JSON result.", values.path),
        Option(
            "--fail-above WHAT=PERCENT",
            "Exit with 123 if this grew by more than so much over the baseline: an event, `wall`, `calls`, "
            "`invocations`, or a metric such as `task-clock/call`. Repeatable.",
            values.limits,
            multiple=True,
        ),
        Option(
            "--budget WHAT=VALUE",
            "Exit with 123 if this is above so much in any region, as in `page-faults=1000`, `wall=2s`, "
            "`wall-p99=5ms` or `instructions/call=40k`. It needs no baseline. Repeatable.",
            parse_budgets,
            multiple=True,
        ),
        Option("--ignore-noise", "Let a change that is within noise pass its limit."),
    ],
    "Help": [
        Option("-h --help", "Show this help."),
        Option("-V --version", "Show hwmon's version."),
    ],
}

OPTIONS = {option.long: option for group in GROUPS.values() for option in group}
