"""Intel's top-down events from Ice Lake on, for a part of a thread's run."""

from collections.abc import Iterator

from hwmon.events.definition import Counter, Definition, UnavailableError

# TOPDOWN.SLOTS_P, UOPS_RETIRED.SLOTS, IDQ_UOPS_NOT_DELIVERED.CORE and TOPDOWN.BACKEND_BOUND_SLOTS.
SLOTS, RETIRING, FRONTEND, BACKEND = 0x1A4, 0x2C2, 0x19C, 0x2A4
# As in perf's tma_bad_speculation, bad speculation is what the other three leave.
_SHARES = {
    0x8000: {RETIRING: 1},
    0x8100: {SLOTS: 1, RETIRING: -1, FRONTEND: -1, BACKEND: -1},
    0x8200: {FRONTEND: 1},
    0x8300: {BACKEND: 1},
}


def on_general_counters(definition: Definition) -> Definition:
    """The same event without the PERF_METRICS register. Any other event stays as it is.

    That register holds 8-bit shares of all slots since its last reset, and the kernel resets it
    only when it is read while the thread runs (intel_update_topdown_event). The difference of two readings
    of a stopped thread therefore has the mix of its whole life.
    """
    with_shares = {counter.pmu for counter, factor in definition.terms if counter.leads and not factor}

    def general(counter: Counter, factor: int) -> Iterator[tuple[Counter, int]]:
        if counter.pmu not in with_shares:
            yield counter, factor
        elif counter.attr.config in _SHARES:
            for config, sign in _SHARES[counter.attr.config].items():
                yield counter._replace(attr=counter.attr._replace(config=config)), sign * factor
        elif not counter.leads:
            raise UnavailableError(
                definition.name,
                "the CPU keeps it as a share of a thread's whole run, which says nothing of a part. "
                "Count it without a trigger or intervals, or use -e topdown",
            )

    return definition._replace(terms=tuple(new for term in definition.terms for new in general(*term)))
