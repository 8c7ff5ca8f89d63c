"""--help, and the text that it shares with the manual."""

import click

from hwmon.options.declarations import GROUPS, Option
from hwmon.options.parser import Request

SUMMARY = "Count CPU and kernel events in each thread of a program, in all of it or in one function."
USAGES = ("hwmon [OPTIONS] [--] COMMAND [ARG]...", "hwmon [OPTIONS] -p PID[,PID]... [COMMAND [ARG]...]")
EXAMPLES = {
    "hwmon --profile ./prog input": "see where the time goes, by call path",
    "hwmon ./prog input": "count a whole run, thread by thread",
    "hwmon -p 4242 -t 10": "attach to a process for 10 seconds",
    "hwmon -f solve -e page-faults ./prog": "count only while solve() runs",
}
SYNTAX = (
    "Options end at the command, and an optional value needs its =, as in --follow-exec=PATTERN. "
    "A long option may be cut to a unique prefix. "
    "In scripts, spell it in full, since a later option may share the prefix."
)
STATUSES = {
    "the command's": "Measured. 128 + N if signal N killed it, or cut hwmon's set-up or runs short.",
    "0": "Attached and measured, or nothing to run.",
    "2": "Bad usage: an unknown option, event or value.",
    "123": "A figure is above its --budget, or above its --fail-above limit.",
    "125": "Cannot measure or write the report, a trigger never fired, or a budget or limit cannot be "
    "checked. In an MPI job, only --report fails for a trigger, if it fired in no rank. "
    "Also a failed --self-test.",
    "126, 127": "The command cannot be run, or is not found.",
}


def usage_of(option: Option) -> str:
    """The usual spellings, without those that are only kept for pfmon's sake."""
    letters = [spelling for spelling in option.spellings if len(spelling) == 2][:1]
    value = f"[={option.metavar}]" if option.optional else f" {option.metavar or ''}".rstrip()
    return ", ".join([*letters, option.long]) + value


def render(_request: Request) -> str:
    page = click.HelpFormatter(max_width=100)
    with page.section("Examples"):
        page.write_dl(list(EXAMPLES.items()), col_max=40)
    page.write("\nUsage: " + "\n       ".join(USAGES) + "\n\n")
    page.write_text(f"{SUMMARY} {SYNTAX}")
    for title, options in GROUPS.items():
        with page.section(title):
            page.write_dl([(usage_of(option), option.help.replace("`", "")) for option in options])
    with page.section("Exit status"):
        page.write_dl(list(STATUSES.items()))
    return page.getvalue()
