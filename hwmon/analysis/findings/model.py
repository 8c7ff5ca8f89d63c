"""What a finding is, and what all kinds of them go by."""

from enum import IntEnum
from typing import NamedTuple

from hwmon.result import Note, Region, Result, Status

NOTABLE_SAVING = 0.02
"""Less is not worth anyone's effort."""
NEARLY_AS_MUCH = 0.8


class Weight(IntEnum):
    """How much a finding matters, most first."""

    FAILURE = 0
    """What was asked for was not measured."""
    PROGRAM = 1
    """The program could be faster."""
    CAVEAT = 2
    """A figure is not what it seems. Any note whose code choice.py does not list is one."""
    HINT = 3
    ROUTINE = 4


class Finding(NamedTuple):
    """`message` has a cause and a next step. `notes` are those that it stands for.

    One that is drawn from the figures has no notes, and names its `region`.
    """

    code: str
    message: str
    weight: Weight
    notes: tuple[Note, ...] = ()
    region: str | None = None


def can_be_judged(region: Region) -> bool:
    """hwmon's own cost and missing calls must not be blamed on the program."""
    is_whole = not region.throttled and region.calls_status is not Status.PARTIAL
    return bool(region.name) and is_whole and not region.mostly_overhead


def program_ns(result: Result) -> int:
    """The elapsed time, less hwmon's set-up and stops."""
    return max(result.elapsed_ns - (result.added_ns or 0), 0)
