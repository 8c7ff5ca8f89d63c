"""How a measurement, which prints nothing, tells its caller what is happening."""

from collections import Counter

from hwmon.result import Note, Result

_MOST_OF_A_KIND = 60


class Listener:
    """Ignores everything. Override what you want to hear."""

    def note(self, note: Note) -> None:
        """Something that should not wait for the report, such as a function that is not there yet."""

    def story(self, line: str) -> None:
        """A symbol found, a register armed or a task created. Sent only when the plan is verbose."""

    def progress(self, text: str, fraction: float | None) -> None:
        """Slow work, such as reading DWARF or repeating a run. Empty text means that it is over."""

    def snapshot(self, so_far: Result) -> None:
        """The totals up to now, at each interval of the plan."""

    def signalled(self, number: int) -> None:
        """The hwmon command has caught an ending signal. One that comes late leaves no mark on the result."""

    def counting(self) -> None:
        """hwmon has attached to every process, and misses nothing from now on."""

    def wants_to_stop(self) -> bool:
        """Asked during work that could take minutes, such as a download."""
        return False


class NoteLog:
    """Keeps each note once, and a bounded number of each kind."""

    def __init__(self, listener: Listener, verbose: bool = False) -> None:
        self.listener = listener
        self.verbose = verbose
        self._notes: dict[Note, None] = {}
        self._kinds: Counter[str] = Counter()

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(self._notes)

    def add(self, *notes: Note) -> None:
        for note in notes:
            if note not in self._notes and self._kinds[note.code] < _MOST_OF_A_KIND:
                self._notes[note] = None
                self._kinds[note.code] += 1

    def note(self, code: str, message: str, region: str | None = None) -> None:
        self.add(Note(code, message, region))

    def story(self, line: str) -> None:
        if self.verbose:
            self.listener.story(line)
