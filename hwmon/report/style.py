"""How a report should look, and the wording of numbers and names that all formats share."""

import shlex
from typing import NamedTuple

from hwmon.phrases import decimal_places
from hwmon.phrases import duration as duration
from hwmon.result import Hotspot, Region, Result, Shared, Thread, Total

_SWAP_SEPARATORS = str.maketrans(",.", ".,")


class Style(NamedTuple):
    """`numbers` is plain, us, eu or hex. `own_metrics` names those of --metric.

    `width` and `colour` describe where a table goes.
    """

    format: str = "table"
    numbers: str = "us"
    header: bool = False
    show_time: bool = False
    totals_only: bool = False
    own_metrics: tuple[str, ...] = ()
    width: int = 120
    colour: bool = False
    verbose: bool = False

    def exact(self, value: float) -> str:
        """Every digit of a count. A small mean, or a count in a unit such as joules, keeps its fraction."""
        if value != round(value) and abs(value) < 10_000:
            return self._decimal(value, max(2, decimal_places(value)))
        return hex(round(value)) if self.numbers == "hex" else self._decimal(round(value), 0)

    def figure(self, value: float) -> str:
        """Any other figure: decimal, and with at least three significant digits if it has a fraction."""
        return self._decimal(value, decimal_places(value))

    def time(self, nanoseconds: float) -> str:
        text = duration(nanoseconds) if nanoseconds >= 0 else f"-{duration(-nanoseconds)}"
        return text.translate(_SWAP_SEPARATORS) if self.numbers == "eu" else text

    def amount(self, value: float, unit: str | None) -> str:
        """A count for people: a time in the unit that suits it, and anything else exactly."""
        return self.time(value) if unit == "ns" else self.exact(value)

    def _decimal(self, value: float, places: int) -> str:
        grouping = "," if self.numbers in ("us", "eu") else ""
        text = format(value, grouping if isinstance(value, int) else f"{grouping}.{places}f")
        return text.translate(_SWAP_SEPARATORS) if self.numbers == "eu" else text


def printable(text: str) -> str:
    """Text from a user or a target, with anything that a terminal would act on spelled out."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def rows_without_overlap(region: Region, style: Style) -> list[Thread | Shared | Total]:
    """The rows that add up to the total. An event that has no rows of its own stands in the total."""
    rows: list[Thread | Shared | Total] = [] if style.totals_only else [*region.threads, *region.shared]
    covered = {name for row in rows for name in row.counts}
    rest = {name: count for name, count in region.total.counts.items() if name not in covered}
    return [*rows, region.total._replace(counts=rest)]


def command_line(result: Result) -> str:
    words = list(result.command)
    if words[-2:] == ["", ""]:  # A server that renames itself pads the name with zeros.
        words = [word for word in words if word]
    return shlex.join(words) or ("system-wide" if result.pid is None else f"pid {result.pid}")


def header_fields(result: Result) -> dict[str, str]:
    """What --with-header shows."""
    machine = result.machine
    fields = {
        "hwmon": machine.hwmon,
        "host": machine.host,
        "cpu": machine.cpu,
        "kernel": machine.kernel,
        "rank": "" if machine.rank is None else str(machine.rank),
        "command": command_line(result),
        "events": ", ".join(event.name for event in result.events),
    }
    return {name: value for name, value in fields.items() if value}


def place(hotspot: Hotspot) -> str:
    if hotspot.line:
        return f"{hotspot.file}:{hotspot.line} {hotspot.function}"
    return hotspot.function if hotspot.address is None else f"{hotspot.address:#x} {hotspot.function}"
