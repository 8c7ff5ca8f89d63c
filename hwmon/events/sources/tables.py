"""Event names from a directory of perf's JSON tables, for CPUs that libpfm4 does not know yet."""

import csv
import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from hwmon.errors import UsageError
from hwmon.events.definition import Definition, UnavailableError, missing_counters
from hwmon.events.sources import pmu_events
from hwmon.kernel import sysfs

Entry = dict[str, str]

_MOST_BYTES = 64 << 20
_WHERE = "give tools/perf/pmu-events/arch of a Linux source tree, or this CPU's directory in it"
_TERMS = {
    "CounterMask": "cmask",
    "Invert": "inv",
    "EdgeDetect": "edge",
    "AnyThread": "any",
    "Equal": "eq",
    "PortMask": "ch_mask",
    "FCMask": "fc_mask",
    "RdWrMask": "rdwrmask",
    "EnAllCores": "enallcores",
    "EnAllSlices": "enallslices",
    "SliceId": "sliceid",
    "ThreadMask": "threadmask",
    "ConfigCode": "config",
}
_MSR_TERMS = {0x1A6: "offcore_rsp", 0x1A7: "offcore_rsp", 0x3F6: "ldlat", 0x3F7: "frontend"}
_UNITS = {
    "l3pmc": "amd_l3",
    "dfpmc": "amd_df",
    "umcpmc": "amd_umc",
    "cbo": "cbox",
    "sbo": "sbox",
    "qpi ll": "qpi",
    "upi ll": "upi",
    "imph-u": "arb",
}
_ROLE_COLUMN = 6
_ROLES = {"Core": "cpu_core", "Atom": "cpu_atom", "LowPower_Atom": "cpu_lowpower"}
# The tables give Intel's fixed counters pseudo-codes, of which the kernel knows only some.
_FIXED = {
    "inst_retired.any": "event=0xc0",
    "cpu_clk_unhalted.thread": "event=0x3c",
    "cpu_clk_unhalted.core": "event=0x3c",
    "cpu_clk_unhalted.thread_any": "event=0x3c,any=1",
}


def _read(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"not a regular file of at most {_MOST_BYTES >> 20} MiB")
    return path.read_text(encoding="utf-8")


def _entries(path: Path) -> Iterator[Entry]:
    try:
        content = json.loads(_read(path))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the event table {path}: {error}") from None
    listed = content.get("Events") if isinstance(content, dict) else content
    if not isinstance(listed, list):
        return
    for entry in listed:
        if isinstance(entry, dict):
            yield {key: str(value) for key, value in entry.items() if value is not None}


def _is_this_cpu(pattern: str) -> bool:
    cpu = sysfs.cpu_id()
    if re.fullmatch("0x[0-9a-fA-F]+", pattern):  # Those of POWER and RISC-V also begin with 0x.
        midr = int(pattern, 16)
        return cpu == f"arm-{midr >> 24 & 0xFF:X}-{midr >> 4 & 0xFFF:X}"
    pattern = pattern.replace("[:xdigit:]", "0-9A-F")
    return any(re.fullmatch(pattern, text) for text in (cpu, f"{cpu}-{sysfs.cpu_stepping():X}"))


def _rows_of_this_cpu(mapfile: Path) -> list[list[str]]:
    try:
        rows = csv.reader(_read(mapfile).splitlines()[1:])
        return [row for row in rows if len(row) > 2 and not row[0].startswith("#") and _is_this_cpu(row[0])]
    except (OSError, ValueError, re.error, csv.Error) as error:
        raise UsageError(f"cannot read {mapfile}: {error}") from None


def _files(root: Path) -> list[Path]:
    """Linux's mapfile names a directory for each CPU, and Intel's has a row for each file."""
    maps = [path for pattern in ("", "*/", "arch/*/") for path in sorted(root.glob(f"{pattern}mapfile.csv"))]
    for mapfile in maps:
        if paths := [mapfile.parent / row[2].lstrip("/") for row in _rows_of_this_cpu(mapfile)]:
            if paths[0].suffix == ".json":
                return [path for path in paths if path.suffix == ".json" and path.exists()]
            return sorted(paths[0].glob("*.json"))
    if maps:
        raise UsageError(
            f"the event tables in {root} do not cover this CPU, {sysfs.cpu_id()}; get newer ones"
        )
    return sorted(root.glob("*.json"))


def _standard_events(top: Path) -> dict[str, Entry]:
    """Arm's tables refer by name to the architecture's events, which lie beside mapfile.csv."""
    entries = (entry for path in sorted(top.glob("*.json")) for entry in _entries(path))
    return {entry.get("EventName", "").lower(): entry for entry in entries}


def _core_types(top: Path) -> dict[str, str]:
    """The PMU of each file. In Intel's own tables of a hybrid CPU, only mapfile.csv tells them apart."""
    rows = (row for row in _rows_of_this_cpu(top / "mapfile.csv") if len(row) > _ROLE_COLUMN)
    return {Path(row[2]).name: _ROLES[row[_ROLE_COLUMN]] for row in rows if row[_ROLE_COLUMN] in _ROLES}


@functools.cache
def _load(directory: str) -> dict[str, list[Entry]]:
    """The entries of each name: a hybrid CPU has one for each core type."""
    files = _files(Path(directory))
    above = files[0].resolve().parents[1:3] if files else ()
    top = next((path for path in above if (path / "mapfile.csv").is_file()), None)
    standard, core_types = (_standard_events(top), _core_types(top)) if top else ({}, {})
    needs_core_type = any(pmu.name in _ROLES.values() for pmu in sysfs.core_pmus())
    events: dict[str, list[Entry]] = {}
    for path in files:
        for entry in _entries(path):
            if "ArchStdEvent" in entry:
                entry = standard.get(entry["ArchStdEvent"].lower(), {}) | entry
            if not entry.get("EventName"):
                continue
            if path.name in core_types:
                entry.setdefault("Unit", core_types[path.name])
            if needs_core_type and "Unit" not in entry:
                raise UsageError(
                    f"{path} does not say which core type of this hybrid CPU its events are for. Give the "
                    f"top of Intel's perfmon tables, which has mapfile.csv, or {_WHERE}"
                )
            events.setdefault(entry["EventName"].lower(), []).append(entry)
    if not events:
        raise UsageError(f"no event tables in {directory}; {_WHERE}")
    return events


def _number(entry: Entry, key: str) -> int:
    """Some fields list alternatives, of which the first will do."""
    text = entry.get(key, "").partition(",")[0].strip().lower() or "0"
    try:
        return int(text, 16 if text.startswith("0x") else 10)
    except ValueError:
        raise UsageError(
            f"the event table gives {entry['EventName']} the {key} {text!r}, not a number"
        ) from None


def _terms(entry: Entry) -> str:
    if fixed := _FIXED.get(entry["EventName"].lower()):
        return fixed
    values = {
        "event": _number(entry, "EventCode") | _number(entry, "ExtSel") << 8,
        "umask": _number(entry, "UMask") | _number(entry, "UMaskExt") << 8,
        **{term: _number(entry, key) for key, term in _TERMS.items()},
    }
    if values["ch_mask"] or values["fc_mask"]:
        values["umask"] &= 0xFF  # Some IIO events repeat those two masks in its upper bits.
    if register := _number(entry, "MSRIndex"):
        values[_MSR_TERMS.get(register, f"msr_{register:x}")] = _number(entry, "MSRValue")
    terms = [f"{term}={value:#x}" for term, value in values.items() if value or term == "event"]
    return ",".join([*terms, entry["Filter"]] if "=" in entry.get("Filter", "") else terms)


def names(directory: str) -> list[str]:
    return [entries[0]["EventName"] for entries in _load(directory).values()]


def find(name: str, directory: str) -> Definition | None:
    entries = _load(directory).get(name.lower())
    if not entries:
        return None
    units = {entry.get("Unit", "cpu").lower(): entry for entry in entries}
    places = [
        (pmu, entry) for unit, entry in units.items() for pmu in pmu_events.pmus_named(_UNITS.get(unit, unit))
    ]
    if not places:
        cause = f"the kernel has no PMU {' or '.join(units)}" if sysfs.core_pmus() else missing_counters()
        raise UnavailableError(name, cause)
    try:
        attrs = [(pmu, pmu_events.encode(pmu, _terms(entry))) for pmu, entry in places]
    except UsageError as error:
        raise UnavailableError(name, f"its table does not suit this machine: {error}") from None
    first = places[0][1]
    scaled = re.fullmatch(r"(\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2})?)\s*(.*)", first.get("ScaleUnit", "1"))
    return pmu_events.on_pmus(first["EventName"], "table", attrs)._replace(
        description=first.get("BriefDescription") or first.get("PublicDescription", ""),
        mapping=_terms(first),
        scale=float(scaled[1]) if scaled else 1,
        unit=(scaled[2] or None) if scaled else None,
    )
