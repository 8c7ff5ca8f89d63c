"""Shell completion, through click."""

import contextlib
import functools
from collections.abc import Sequence

import click
from click.shell_completion import CompletionItem, shell_complete

from hwmon.errors import UsageError
from hwmon.events.sources import catalog, datafiles
from hwmon.options.declarations import OPTIONS, Option
from hwmon.options.getopt import split_arguments

_PATHS = {"FILE": "file", "DIR": "dir"}


def complete(variable: str, instruction: str) -> int:
    words = click.Argument(["command"], nargs=-1, shell_complete=functools.partial(_offer, "FILE", ()))
    settings = {"allow_interspersed_args": False}
    params = [*map(_for_click, OPTIONS.values()), words]
    command = _Command("hwmon", params=params, add_help_option=False, context_settings=settings)
    return shell_complete(command, {}, "hwmon", variable, instruction)


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A line that is whole so far gets to click in a form that it reads as hwmon does."""
        with contextlib.suppress(UsageError):
            texts, rest = split_arguments(args)
            args = [*(f"{name}=x" if OPTIONS[name].metavar else name for name in texts), "--", *rest]
        return super().parse_args(ctx, args)


def _for_click(option: Option) -> click.Option:
    # The word after an option whose value is optional is the command.
    offer = functools.partial(_offer, "FILE" if option.optional else option.metavar, option.choices)
    names = [*option.spellings, option.long[2:].replace("-", "_")]
    is_flag = None if option.metavar else True
    return click.Option(
        names, is_flag=is_flag, multiple=option.multiple, help=option.help, shell_complete=offer
    )


def _offer(
    metavar: str | None, choices: Sequence[str], _context: object, _option: object, typed: str
) -> list[CompletionItem]:
    if metavar in _PATHS:
        return [CompletionItem(typed, type=_PATHS[metavar])]
    start = max(typed.rfind(","), typed.rfind("{")) + 1
    names = [*datafiles.named_sets(), *catalog.names(None)] if metavar in ("EVENT", "EVENTS") else choices
    return [
        CompletionItem(typed[:start] + name)
        for name in names
        if name.lower().startswith(typed[start:].lower())
    ]
