"""A profile's functions, each with its callees and by itself."""

import os

from hwmon.report.html.names import function_name
from hwmon.report.html.tables import Datum, Table, marked, share, table_of
from hwmon.report.style import Style
from hwmon.result import Profile, ProfileFunction

_LABELS = ("function", "in")


def timed_functions(profile: Profile, style: Style) -> Table:
    """Shares are of the CPU time of all threads, as in the flame graph."""
    whole = sum(node.cpu_ns for node in profile.tree if len(node.path) == 1)
    rows = []
    for each in sorted(profile.functions, key=lambda each: (-each.self_ns, -each.cpu_ns, -each.wall_ns)):
        cpu, own = marked(each.cpu_ns, None, style, "ns"), marked(each.self_ns, None, style, "ns")
        rows.append(
            {
                "function": function_name(each.function),
                "self CPU": own,
                "share of self": share(own, whole, whole),
                "CPU time": cpu,
                "share of CPU": share(cpu, whole, whole),
                "wall time": marked(each.wall_ns, None, style, "ns"),
                "in": _file(each),
            }
        )
    return table_of(rows, _LABELS)


def counted_functions(profile: Profile, style: Style) -> Table:
    """Those of a simulated run, whose `samples` is the whole count of its first event."""
    lead = profile.event
    functions = sorted(profile.functions, key=lambda each: -each.self_counts.get(lead, 0))
    events = dict.fromkeys(event for each in functions for event in (*each.counts, *each.self_counts))
    rows = []
    for each in functions:
        row = {"function": function_name(each.function)}
        for event in events:
            own = marked(each.self_counts.get(event, 0), None, style)
            row[f"self {event}"] = own
            if event == lead:
                row["share of self"] = share(own, profile.samples, profile.samples)
            row[event] = marked(each.counts.get(event, 0), None, style)
        rows.append(row | {"in": _file(each)})
    return table_of(rows, _LABELS)


def _file(function: ProfileFunction) -> Datum:
    return Datum(os.path.basename(function.object), None, "faint")
