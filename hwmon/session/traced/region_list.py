"""Which regions a result has, and in what order."""

from collections import defaultdict
from collections.abc import Iterator

from hwmon.counting.calls.summary import add_single_calls
from hwmon.counting.thread_table import ThreadTable
from hwmon.result import SET_UP_CUT_SHORT, Region, Status
from hwmon.session.collect import Collector
from hwmon.triggers.context import TriggerContext
from hwmon.triggers.finder import Finder

_CUT_SHORT = (
    "A signal came while hwmon was setting up, so it gave that up and let the program go on. Calls from then "
    "on are missing. Run again, or name fewer functions."
)


def collect_regions(
    context: TriggerContext,
    finder: Finder,
    table: ThreadTable,
    collector: Collector,
    is_cut_short: bool,
    final: bool,
) -> list[Region]:
    """`is_cut_short` says that a signal has ended the set-up before it was done."""
    if is_cut_short:
        context.mark_partial(_CUT_SHORT, context.found, code=SET_UP_CUT_SHORT)
    without_calls = {name for name, found in context.found.items() if not found.has_calls}
    collector.leave_out_calls(without_calls)
    regions = list(_in_order_of_options(context, finder, collector, is_cut_short))
    return [
        region if region.name in without_calls else add_single_calls(context.run, table, region, final)
        for region in regions
    ]


def _in_order_of_options(
    context: TriggerContext, finder: Finder, collector: Collector, is_cut_short: bool
) -> Iterator[Region]:
    """A glob that has matched nothing, or was never set up, stands for itself."""
    by_request = defaultdict[int, list[str]](list)
    for name, found in context.found.items():
        by_request[found.request].append(name)
    for request in finder.requests:
        own = by_request[request.position]
        if is_cut_short and not any(context.found[name].engine for name in own):
            yield collector.region(request.name, Status.NOT_COUNTED)
            continue
        for name in own:
            found = context.found[name]
            if found.sites or not found.is_alias:
                region = collector.region(name, found.best_status)
                yield region._replace(engine=found.engine, sites=tuple(found.sites), is_named=found.is_named)
        if not own and not finder.names[request.position]:
            yield collector.region(request.name)
