"""The names of regions and functions, each with its link. `links.js` follows those."""

from collections import Counter
from collections.abc import Iterable
from urllib.parse import quote

from hwmon.report.html.tables import Datum, datum_of
from hwmon.report.style import printable
from hwmon.report.view.page import region_label
from hwmon.result import Region, Result

WHOLE_RUN = "whole run"


def region_name(region: Region) -> Datum:
    """With its mark, if its time is mostly hwmon's own."""
    label = datum_of(region_label(region)) if region.name else Datum(WHOLE_RUN)
    return label._replace(link=_link("region", region.name or WHOLE_RUN))


def function_name(name: str, text: str = "") -> Datum:
    """For a function of a profile. `text` is what to show, if that is more than its name."""
    return Datum(text or name, link=_link("function", name))


def _link(kind: str, name: str) -> str:
    return f"#{kind}={quote(printable(name), safe=':')}"


class RegionNames(dict[str | None, Datum]):
    """Those of one result. A name that it lacks, such as one of the baseline's, has no link."""

    def __init__(self, result: Result) -> None:
        super().__init__((region.name, region_name(region)) for region in result.regions)

    def __missing__(self, name: str | None) -> Datum:
        return Datum(name or WHOLE_RUN)


def common_namespace(result: Result) -> str:
    """The C++ namespace of most methods, with its colons. It would be all that a narrow box shows."""
    scopes = Counter(name.partition("::")[0] for name in set(_names(result)) if name.count("::") > 1)
    scope, count = scopes.most_common(1)[0] if scopes else ("", 0)
    return f"{scope}::" if scope.isidentifier() and count > max(scopes.total() / 2, 1) else ""


def _names(result: Result) -> Iterable[str]:
    yield from (region.name or "" for region in result.regions)
    if profile := result.profile:
        yield from (each.function for each in profile.functions)
        yield from (each.function for each in profile.hotspots)
