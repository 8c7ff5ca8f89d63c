"""What has been sampled so far, in memory that does not grow with the length of the run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from hwmon.session.sampling.taking.stacks import OMITTED
from hwmon.session.sampling.taking.teams import Teams
from hwmon.session.sampling.taking.thread import ThreadAccount
from hwmon.symbols.unwinding.places import CodePlace, Stack

MOST_ENDED = 2000
MOST_STACKS = 40_000
_MOST_NAMES = 200
_OTHER_NAMES = "(others)"
_MOST_WEIGHT = 1e9
_USUAL_PERIOD_NS = 2e6


class Accounts:
    """The accounts of the threads that have ended. Past MOST_ENDED, the least busy are added up by name."""

    def __init__(self) -> None:
        self._single: dict[tuple[int, int], ThreadAccount] = {}
        self._by_name: dict[str, ThreadAccount] = {}
        self.has_shortened = False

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
            self._by_name[name].pid = 0
            self._by_name[name].tid = 0
        else:
            account.comm = name
            self._by_name[name] = account

    def shorten_rare_stacks(self, live: Iterable[ThreadAccount]) -> None:
        """Past MOST_STACKS, ended threads are added up by name, and the rarest stacks lose inner frames."""
        live = list(live)
        if sum(map(_size, (*self, *live))) <= MOST_STACKS:
            return
        self.has_shortened = True
        while self._single:
            self._add_by_name(self._single.popitem()[1])
        accounts = [*self, *live]
        least = sum(account.samples.total() for account in accounts) / MOST_STACKS
        while sum(map(_size, accounts)) > MOST_STACKS // 2 and (least := 2 * least + 1) < _MOST_WEIGHT:
            for account in accounts:
                account.shorten(_common_callers(_weights(account), least))


def _size(account: ThreadAccount) -> int:
    return len(account.samples) + len(account.times)


def _weights(account: ThreadAccount) -> dict[Stack, float]:
    """Each stack's samples, plus as many as its time off the CPU would have had."""
    weights: defaultdict[Stack, float] = defaultdict(float, account.samples)
    for (stack, cause), ns in account.times.items():
        weights[stack] += ns / _USUAL_PERIOD_NS * (cause != "cpu")
    return weights


def _common_callers(weights: Mapping[Stack, float], least: float) -> dict[Stack, Stack]:
    """For each stack with less than that weight, the outer part that it shares with enough others."""
    shorter: dict[Stack, Stack] = {}
    groups = [(0, list(weights))]
    for depth, stacks in groups:
        by_callee: defaultdict[CodePlace, list[Stack]] = defaultdict(list)
        for stack in stacks:
            if len(stack) > depth:
                by_callee[stack[~depth]].append(stack)
        rare: list[Stack] = []
        for alike in by_callee.values():
            if not depth or sum(map(weights.__getitem__, alike)) >= least:
                groups.append((depth + 1, alike))
            else:
                rare += alike
        if rare:
            shorter |= dict.fromkeys(rare, (OMITTED, *rare[0][-depth:]))
    return shorter
