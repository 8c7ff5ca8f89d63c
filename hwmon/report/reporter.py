"""Sends a measurement's notes, intervals and report to the places that the user chose."""

import os
from collections.abc import Callable, Iterator, Sequence

from hwmon.analysis.baseline import Comparison
from hwmon.analysis.budgets import verdicts
from hwmon.analysis.merging.intervals import Interval, subtract
from hwmon.errors import HwmonError
from hwmon.limits import explain_exhaustion
from hwmon.listener import Listener
from hwmon.phrases import plural
from hwmon.report.destination import STDERR, Destination, say, standard
from hwmon.report.formats import render, render_live, render_several
from hwmon.report.style import Style, printable
from hwmon.report.terminal.overlay import Overlay
from hwmon.result import (
    FIRED_IN_NO_RANK,
    NEVER_FIRED,
    NO_HOT_FUNCTION,
    RANK_FILE,
    SET_UP_CUT_SHORT,
    Note,
    Result,
)

_MOST_OF_A_KIND = 3
_TARGET_LINES = 4  # of the target's own output, which the live view leaves on the screen


class Messenger(Listener):
    """Notes, the verbose story and progress, all on stderr."""

    def __init__(self) -> None:
        self.overlay = Overlay(standard(STDERR))
        self._told: set[Note] = set()

    def note(self, note: Note) -> None:
        if note not in self._told:
            self._told.add(note)
            self.story(note.message)

    def story(self, line: str) -> None:
        self.overlay.clear()
        say(line)

    def progress(self, text: str, fraction: float | None) -> None:
        if text:
            self.overlay.show_status(f"hwmon: {text}" + ("" if fraction is None else f" {fraction:4.0%}"))
        else:
            self.overlay.clear()


class Reporter(Messenger):
    """`add_metrics` works out an interval's metrics from its counts."""

    def __init__(
        self, style: Style, destination: Destination, add_metrics: Callable[[Result], Result]
    ) -> None:
        super().__init__()
        self._style = style
        self._destination = destination
        self._add_metrics = add_metrics
        self._live = Overlay(destination)
        self._previous: Result | None = None
        self._begun = False

    def snapshot(self, so_far: Result) -> None:
        interval = Interval(self._previous.elapsed_ns if self._previous else 0, so_far.elapsed_ns)
        counts = self._add_metrics(subtract(so_far, self._previous))
        self._previous = so_far
        if self._style.format == "table" and (size := self._live.size()):
            style = self._fitted(self._destination)
            self._live.show_frame(render_live(counts, style, interval, size.lines - _TARGET_LINES))
        else:
            self._write(self._destination, counts, None, interval)

    def clear(self) -> None:
        self.overlay.clear()
        self._live.clear()

    def report(self, result: Result, comparison: Comparison | None) -> None:
        """If the report cannot be written, it goes to stderr rather than being lost with the error."""
        self.clear()
        self._write(self._destination, self._unwritten(result, comparison), comparison, None)
        if self._destination.failure and self._destination.descriptor != STDERR:
            self._begun = False
            self._write(standard(STDERR), result, comparison, None)
        self._tell_the_rest(result, comparison)

    def report_several(self, results: Sequence[Result], comparisons: Sequence[Comparison | None]) -> None:
        """As `report`, for results with different labels."""
        self.clear()
        destination = self._destination
        destination.name_after(results[0].pid)
        destination.write(render_several(results, self._fitted(destination), comparisons))
        if destination.failure and destination.descriptor != STDERR:
            standard(STDERR).write(render_several(results, self._fitted(standard(STDERR)), comparisons))
        for result, comparison in zip(results, comparisons, strict=True):
            self._tell_the_rest(result, comparison)

    def _unwritten(self, result: Result, comparison: Comparison | None) -> Result:
        """After intervals, further CSV rows or pfmon lines would be added up with theirs."""
        if self._previous is None or self._style.format in ("table", "json"):
            return result
        carry_changes = result.regions if comparison and self._style.format == "csv" else ()
        return result._replace(regions=tuple(each._replace(threads=(), shared=()) for each in carry_changes))

    def _tell_the_rest(self, result: Result, comparison: Comparison | None) -> None:
        """What the format has no place for, and why the exit status is not 0 if the report went elsewhere."""
        notes = [*result.notes, *(comparison.notes if comparison else ())]
        if self._style.format in ("table", "json", "html", "markdown"):
            if self._destination.descriptor == STDERR or self._destination.terminal_size():
                return
            notes = [
                note
                for note in notes
                if note.code in (NEVER_FIRED, NO_HOT_FUNCTION, FIRED_IN_NO_RANK, RANK_FILE, SET_UP_CUT_SHORT)
            ]
        for note in notes if self._style.verbose else _first_of_each_kind(notes):
            self.note(note)
        if result.profile and self._style.format == "csv":
            say("CSV holds only counts. The table, JSON and --smpl-outfile have the profile.")
        if comparison:
            for check in comparison.checks:
                if check.outcome != "passed":
                    say(check.message)
        for outcome, message in verdicts(result.budgets):
            if outcome != "passed":
                say(message)

    def _write(
        self,
        destination: Destination,
        result: Result,
        comparison: Comparison | None,
        interval: Interval | None,
    ) -> None:
        destination.name_after(result.pid)
        destination.write(render(result, self._fitted(destination), comparison, interval))
        self._begun = True

    def _fitted(self, destination: Destination) -> Style:
        style = self._style
        size = destination.terminal_size()
        if style.format == "html" and self._destination.failure:
            style = style._replace(format="table")  # It is being rescued to stderr.
        if style.format == "csv":
            return style._replace(header=not self._begun and destination.is_empty())
        columns = os.environ.get("COLUMNS", "")
        return style._replace(
            header=style.header and (style.format == "table" or not self._begun),
            width=size.columns if size else max(int(columns), 20) if columns.isdecimal() else style.width,
            colour=Overlay(destination).size() is not None and not os.environ.get("NO_COLOR"),
        )


def _first_of_each_kind(notes: Sequence[Note]) -> Iterator[Note]:
    """A glob can have a note of the same kind for each of hundreds of functions."""
    kinds: dict[str, list[Note]] = {}
    for note in notes:
        kinds.setdefault(note.code, []).append(note)
    for code, same in kinds.items():
        yield from same[:_MOST_OF_A_KIND]
        if rest := same[_MOST_OF_A_KIND:]:
            yield Note(code, f"--verbose adds {plural(len(rest), 'more note')} of this kind ({code}).")


def write_stacks(destination: Destination, result: Result) -> None:
    """Folded stacks, as flame-graph tools read them."""
    stacks = result.profile.stacks if result.profile else {}
    destination.name_after(result.pid)
    destination.write("".join(f"{printable(stack)} {samples}\n" for stack, samples in sorted(stacks.items())))


def raise_failures(destinations: Sequence[Destination | None]) -> None:
    for destination in destinations:
        if destination and (failure := destination.failure):
            error = HwmonError(f"cannot write {destination.name}: {failure.strerror}.")
            raise explain_exhaustion(failure) or error from failure
