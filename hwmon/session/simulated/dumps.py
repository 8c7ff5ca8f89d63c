"""callgrind's output files, as written with the options in valgrind.py."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

Costs = Counter[str]
"""Counts, by callgrind's name for each event."""
EventParts = Mapping[str, Sequence[str]]
"""For each event, those of callgrind that add up to it."""

_FIELD = re.compile(r"^(creator|desc: Trigger|events): (.*)$", re.MULTILINE)
_TOTALS = re.compile(r"\ntotals:((?: \d+)*) ?\n\Z")
_OBJECT = re.compile(r"^ob=(/.*)$", re.MULTILINE)
_BEFORE = "--dump-before="


class Dump(NamedTuple):
    """What one thread did since its last dump. `trigger` is callgrind's reason for writing it."""

    creator: str
    trigger: str
    events: list[str]
    totals: Costs
    text: str

    @property
    def before(self) -> str | None:
        """The function that the thread then entered, if that was the reason."""
        return self.trigger.removeprefix(_BEFORE) if self.trigger.startswith(_BEFORE) else None

    @property
    def is_last(self) -> bool:
        return self.trigger == "Program termination"

    @property
    def objects(self) -> list[str]:
        return _OBJECT.findall(self.text)


def read_dump(path: Path) -> Dump | None:
    try:
        return parse_dump(os.fsdecode(path.read_bytes()))
    except FileNotFoundError:
        return None


def parse_dump(text: str) -> Dump | None:
    """Returns None if the text is cut short, as by a kill or a full disk."""
    fields = dict(_FIELD.findall(text.partition("\nsummary:")[0]))
    totals = _TOTALS.match(text, max(text.rfind("\ntotals:"), 0))
    if not totals or len(fields) < 3:
        return None
    events = fields["events"].split()
    return Dump(
        fields["creator"], fields["desc: Trigger"], events, parse_costs(events, totals[1].split()), text
    )


def counts_of(costs: Costs, events: EventParts) -> dict[str, int]:
    return {event: sum(costs[part] for part in parts) for event, parts in events.items()}


def parse_costs(events: list[str], numbers: list[str]) -> Costs:
    """Zeros at the end of a line are left out."""
    return Counter(dict(zip(events, map(int, numbers), strict=False)))
