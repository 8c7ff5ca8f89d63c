"""The time during which any thread was inside a region, in bounded memory."""

from collections.abc import Iterable


class ActiveTime:
    """Threads report their visits late and out of order, so these wait until all have caught up."""

    def __init__(self) -> None:
        self.visits: list[tuple[int, int]] = []
        self.covered = 0
        self._reached = 0

    def settle(self, now: int | None = None, open_since: Iterable[int] = ()) -> None:
        """Call it when every visit that began before `now` is here, or else is in `open_since`."""
        visits, self.visits = self.visits, []
        if now is not None:
            self.visits = [visit for visit in visits if visit[1] > now]
            visits = [visit for visit in visits if visit[1] <= now]
            visits += ((start, now) for start in (*open_since, *(start for start, _ in self.visits)))
        for start, end in sorted(visits):
            if end > self._reached and end > start:
                self.covered += end - max(start, self._reached)
                self._reached = end
