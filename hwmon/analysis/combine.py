"""The one walk over a result's fields that averaging runs, merging ranks and subtracting intervals share.

A new field of a result is handled here, as one of the kinds of quantity that a `Combination` knows.
In each sequence, None stands for a region or a row that one of the results lacks.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from hwmon.analysis.matching import all_events, all_keys, mean_of_each, present, same_regions
from hwmon.result import Count, Exit, Region, Result, Shared, Thread, Total, worst


class Combination(ABC):
    @abstractmethod
    def amount(self, values: Sequence[int]) -> int:
        """Of what adds up over threads, such as their time. It is 0 for a row that is missing."""

    @abstractmethod
    def duration(self, values: Sequence[int]) -> int:
        """Of a stretch of time, from the results that know it."""

    @abstractmethod
    def count(self, rows: Sequence[Thread | Total | Shared | None], event: str) -> Count: ...

    def calls(self, values: Sequence[int]) -> int:
        return self.amount(values)

    def rates(self, values: Sequence[Mapping[str, float]]) -> dict[str, float]:
        """Of figures for each call."""
        return mean_of_each(values)

    def metrics(self, values: Sequence[Mapping[str, float]]) -> dict[str, float]:
        """None, where they must be worked out again from the counts."""
        return {}

    def threads(self, regions: Sequence[Region]) -> tuple[Thread, ...]:
        """Matched by the order of their creation, since the kernel reuses ids."""
        events = all_keys(row.counts for region in regions for row in region.threads)
        matched = zip_longest(*(region.threads for region in regions))
        return tuple(present(rows)[0]._replace(**self._total(rows, events)._asdict()) for rows in matched)

    def result(self, results: Sequence[Result]) -> Result:
        """It ends as the first one that did not succeed. The notes and the profile are the first one's."""
        return results[0]._replace(
            exit=next((result.exit for result in results if result.exit != Exit(0, None)), results[0].exit),
            interrupted=next((result.interrupted for result in results if result.interrupted), None),
            elapsed_ns=self.duration([result.elapsed_ns for result in results]),
            events=all_events(results),
            regions=tuple(map(self.region, same_regions(results))),
        )

    def region(self, regions: Sequence[Region | None]) -> Region:
        found = present(regions)
        totals = [region.total if region else None for region in regions]
        active, statuses = present(r.active_ns for r in found), present(r.calls_status for r in found)
        return found[0]._replace(
            sites=tuple(all_keys(region.sites for region in found)),
            threads=self.threads(found),
            total=self._total(totals, all_keys(region.total.counts for region in found)),
            shared=self._shared(found),
            overhead=self.rates([region.overhead for region in found]),
            own_cost={},
            active_ns=self.duration(active) if active else None,
            calls_status=worst(*statuses) if statuses else None,
        )

    def _total(self, rows: Sequence[Thread | Total | None], events: Sequence[str]) -> Total:
        has_calls = any(row and row.calls is not None for row in rows)
        return Total(
            calls=self.calls([row.calls or 0 if row else 0 for row in rows]) if has_calls else None,
            wall_ns=self.amount([row.wall_ns if row else 0 for row in rows]),
            counts={event: self.count(rows, event) for event in events},
            metrics=self.metrics([row.metrics for row in present(rows)]),
        )

    def _shared(self, regions: Sequence[Region]) -> tuple[Shared, ...]:
        places: dict[tuple[str | None, str, int], list[Shared]] = {}
        for row in (row for region in regions for row in region.shared):
            places.setdefault((row.host, row.scope, row.id), []).append(row)
        return tuple(
            rows[0]._replace(
                counts={event: self.count(rows, event) for event in all_keys(row.counts for row in rows)},
                metrics=self.metrics([row.metrics for row in rows]),
            )
            for rows in places.values()
        )
