"""What has been sampled so far, in memory that does not grow with the length of the run."""

from collections import Counter
from collections.abc import Iterable, Iterator

from hwmon.session.sampling.taking.stacks import shortened
from hwmon.session.sampling.taking.teams import Teams
from hwmon.session.sampling.taking.thread import ThreadAccount
from hwmon.symbols.unwinding.places import Stack

MOST_ENDED, MOST_STACKS = 2000, 60_000
_MOST_NAMES = 200
_OTHER_NAMES = "(others)"
_ROUNDS = 8


class Accounts:
    """Those of ended threads. Past MOST_ENDED, the least busy are added up by name."""

    def __init__(self) -> None:
        self._single: dict[tuple[int, int], ThreadAccount] = {}
        self._by_name: dict[str, ThreadAccount] = {}
        self.has_shortened = False
        self._size_when_shortened = 0
        """It may stay large, as it does with many threads in much code. Then trying again would not help."""

    def __iter__(self) -> Iterator[ThreadAccount]:
        yield from self._single.values()
        yield from self._by_name.values()

    def keep(self, account: ThreadAccount, teams: Teams | None) -> None:
        if teams:
            account.rewrite(teams.placed_at_last)
        if before := self._single.pop((account.pid, account.tid), None):  # It has called exec.
            account.add(before)
            account.threads -= 1
        self._single[account.pid, account.tid] = account
        if len(self._single) > MOST_ENDED:
            quietest = sorted(self._single, key=lambda key: self._single[key].samples.total())
            for key in quietest[: MOST_ENDED // 2]:
                self._add_by_name(self._single.pop(key))

    def _add_by_name(self, account: ThreadAccount) -> None:
        name = account.comm
        if name not in self._by_name and len(self._by_name) >= _MOST_NAMES:
            name = _OTHER_NAMES
        if name in self._by_name:
            self._by_name[name].add(account)
        else:
            account.pid, account.tid, account.comm = 0, 0, name
            self._by_name[name] = account

    def shorten_rare_stacks(self, live: Iterable[ThreadAccount]) -> None:
        """Past MOST_STACKS, the rarest keep only their innermost frame and their outer half."""
        accounts = [*self, *live]
        if sum(map(_size, accounts)) <= max(MOST_STACKS, 2 * self._size_when_shortened):
            return
        self.has_shortened = True
        for _ in range(_ROUNDS):
            weights: Counter[Stack] = Counter()
            for account in accounts:
                weights.update(account.samples)
            common = {stack for stack, _ in weights.most_common(MOST_STACKS // 8)}
            for account in accounts:
                account.rewrite(lambda stack: stack if stack in common else shortened(stack))  # noqa: B023
            self._size_when_shortened = sum(map(_size, accounts))
            if self._size_when_shortened <= MOST_STACKS // 2:
                return


def _size(account: ThreadAccount) -> int:
    return len(account.samples) + len(account.times)
