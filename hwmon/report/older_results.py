"""Fills in what the results of earlier releases lack."""

import re
from typing import Any

from hwmon.result import NEVER_FIRED, Note, Result

_BEFORE_THE_NAME = re.compile(r"(?:In (?:rank|run) \d[^:]*: )*(?:Part of |No call of )?")
_AFTER_A_NAME = re.compile(r"(?=[,:]? )")
_LONGEST_NAME = 4096


def migrated(result: Result, document: dict[str, Any]) -> Result:
    """`document` is the JSON that the result was read from.

    Up to b4312e8 a note had no `region`. One that was about a region began with its name.
    """
    names = {region.name for region in result.regions}
    notes = (
        note if "region" in saved else note._replace(region=_region_in(note, names))
        for note, saved in zip(result.notes, document["notes"], strict=True)
    )
    return result._replace(notes=tuple(notes))


def _region_in(note: Note, names: set[str | None]) -> str | None:
    text = _BEFORE_THE_NAME.sub("", note.message[:_LONGEST_NAME], count=1)
    if note.code == NEVER_FIRED and " never fired." in text:  # A glob has no region of its name.
        return text.partition(" never fired.")[0]
    beginnings = (text[: end.start()] for end in _AFTER_A_NAME.finditer(text))  # A name may hold spaces.
    return max((name for name in beginnings if name in names), key=len, default=None)
