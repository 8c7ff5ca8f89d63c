"""What debug information tells of how a unit was compiled."""

from hwmon.symbols.dwarf.encoding import LOCATION_LIST_FORMS, At
from hwmon.symbols.dwarf.unit import Unit


def _is_from_gcc(unit: Unit) -> bool:
    return unit.root.string(At.PRODUCER).startswith("GNU ")


def _gcc_flags(unit: Unit) -> list[str]:
    """Empty for another compiler, and with -gno-record-gcc-switches."""
    words = unit.root.string(At.PRODUCER).split()
    return [word for word in words if word.startswith("-")] if _is_from_gcc(unit) else []


def was_optimised(unit: Unit) -> bool:
    if flags := _gcc_flags(unit):
        levels = [flag for flag in flags if flag.startswith("-O")]
        return bool(levels) and levels[-1] != "-O0"
    fields = {field[:2] for layout in unit.abbreviations.complete().values() for field in layout.fields}
    if _is_from_gcc(unit) or unit.version < 4:
        # A variable needs a list of locations when it moves between registers.
        return any((At.LOCATION, form) in fields for form in LOCATION_LIST_FORMS)
    # clang describes a function's calls only when it optimises.
    return any(attribute in (At.CALL_ALL_CALLS, At.GNU_ALL_CALL_SITES) for attribute, _ in fields)


def gcc_may_have_folded(unit: Unit) -> bool:
    """-fipa-icf is on from -O2."""
    flags = _gcc_flags(unit)
    if not flags:
        return _is_from_gcc(unit)
    if choices := [flag for flag in flags if flag in ("-fipa-icf", "-fno-ipa-icf")]:
        return choices[-1] == "-fipa-icf"
    return any(flag.startswith("-O") and flag not in ("-O0", "-O", "-O1", "-Og") for flag in flags)
