"""The result as Python users get it, and hwmon.load."""

import glob
import html
import os
from collections.abc import Iterable
from typing import Any

from hwmon import result
from hwmon.errors import UsageError
from hwmon.phrases import listed
from hwmon.report import records
from hwmon.report.formats import render
from hwmon.report.saved import load_labelled
from hwmon.report.style import Style

Path = str | os.PathLike[str]
_FRAME_STYLE = "width: 100%; height: 600px; border: 0; resize: vertical"


class Result(result.Result):
    """A measurement, with the fields of the JSON report. `print` gives its table, and a notebook its page."""

    __slots__ = ()

    def records(self, of: str = "threads") -> list[records.Record]:
        """Flat dicts for pandas.DataFrame, of "threads", "tree" or "profile"."""
        if (kind := of.strip().lower()) not in records.KINDS:
            raise UsageError(f"There are no records of {of!r}. Choose from {', '.join(records.KINDS)}.")
        return records.KINDS[kind](self)

    def __str__(self) -> str:
        return render(self, Style(), None, None).strip("\n")

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and scripts stay apart from the notebook's."""
        page = html.escape(render(self, Style(format="html"), None, None))
        attributes = f'title="hwmon" sandbox="allow-scripts" style="{_FRAME_STYLE}"'
        return f'<iframe {attributes} srcdoc="{page}"></iframe>'


def load(*paths: Path | Iterable[Path], label: str | None = None) -> Result:
    """Read saved JSON results, as `hwmon --report` does: ranks are merged, and repeated runs averaged.

    A path may be a pattern, such as "job.*.json". Among the results of a sweep, `label` chooses one.
    """
    given = [path for each in paths for path in ([each] if isinstance(each, str | os.PathLike) else each)]
    if not given:
        raise UsageError('hwmon.load got no file. Give one that was saved with -o, such as "out.json".')
    results = load_labelled([file for path in given for file in _files(os.fsdecode(path))])
    chosen = [each for each in results if label is None or each.label == label.strip()]
    if len(chosen) == 1:
        return Result(*chosen[0])
    labels = listed(repr(each.label) for each in results)
    if label is None:
        raise UsageError(f"These files hold several results: {labels}. Choose one with label=.")
    raise UsageError(f"No result in these files has the label {label!r}. They have {labels}.")


def _files(path: str) -> list[str]:
    """A notebook has no shell to expand a pattern. One that matches nothing is reported as a missing file."""
    path = os.path.expanduser(path)
    return [path] if os.path.exists(path) else sorted(glob.glob(path)) or [path]
