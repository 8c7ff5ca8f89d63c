"""The state machine's cost for a hit, with few regions and with many."""

import timeit

from hwmon.counting.reading import Reading
from hwmon.counting.tally import Tallies
from hwmon.kernel.arch import arch
from hwmon.symbols.sites import CodeSite, Flow
from hwmon.triggers.breakpoints.regions import ThreadRegions
from hwmon.triggers.rules import Rule, RuleSet, Start

CALLS = 20_000
SP, CALLER = 1 << 30, 1 << 24


def microseconds_per_hit(count: int) -> float:
    sites = [CodeSite(4096 * number, f"f{number}", "", "function") for number in range(1, count + 1)]
    rules = [Rule(site.symbol, (Start(site.address, None, site),)) for site in sites]
    regions, reading = ThreadRegions(Tallies({}), None, first_task=True, gated=False), Reading(1, (0,))
    regions.adopt(RuleSet(rules, lambda _: Flow((), False, False)), {}, False, reading)

    def call() -> None:
        for point, sp in ((4096, SP), (CALLER, SP + arch.RETURN_POP)):
            regions.leave(point, sp, reading)
            regions.enter(point, sp, CALLER, reading)
            regions.changed.clear()

    return min(timeit.repeat(call, number=CALLS, repeat=5)) / CALLS / 2 * 1e6


def main() -> None:
    one, many = microseconds_per_hit(1), microseconds_per_hit(500)
    print(
        f"a hit takes {one:.2f} µs with 1 region, and {many:.2f} µs with 500: {many / one:.2f} times as long"
    )
