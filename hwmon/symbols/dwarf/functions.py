"""What debug entries say about functions: their names, their source, and how they were compiled."""

from collections.abc import Iterator
from functools import lru_cache

from hwmon.symbols.dwarf.encoding import LOCATION_LIST_FORMS, At, Tag
from hwmon.symbols.dwarf.entries import DebugInfo, Entry, Unit, per_unit
from hwmon.symbols.elf.reader import CorruptError
from hwmon.symbols.names.source_names import SourceName, composed, origin_of

_MAX_NESTING = 64
_MAX_UNITS_AT_ADDRESS = 16
_SCOPES = (Tag.NAMESPACE, Tag.CLASS, Tag.STRUCTURE, Tag.UNION, Tag.MODULE)
_FORTRAN = (0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D)
_CPLUSPLUS = (0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B)
_TYPE_SUFFIXES = {
    Tag.POINTER: "*",
    Tag.REFERENCE: "&",
    Tag.RVALUE_REFERENCE: "&&",
    Tag.CONST: " const",
    Tag.VOLATILE: " volatile",
    Tag.RESTRICT: "",
    Tag.TYPEDEF: "",
}
_GCC_SPELLINGS = {
    "long int": "long",
    "short int": "short",
    "long long int": "long long",
    "long unsigned int": "unsigned long",
    "short unsigned int": "unsigned short",
    "long long unsigned int": "unsigned long long",
}


def name_of(function: Entry, depth: int = 0) -> SourceName:
    """The name of a function or of an inlined copy."""
    if depth > _MAX_NESTING:
        raise CorruptError("a function is declared inside itself")
    # A unit that dwz made has no language.
    languages = (entry.unit.root.number(At.LANGUAGE) for entry in reversed(function.lineage))
    return _declared_name(
        function.lineage[-1], _linkage_name(function), next(filter(None, languages), 0), depth
    )


def _linkage_name(function: Entry) -> str:
    names = (entry.string(at) for entry in function.lineage for at in (At.LINKAGE_NAME, At.MIPS_LINKAGE_NAME))
    return next((name for name in names if name.startswith(("_Z", "_R"))), "")


@lru_cache(maxsize=1024)
def _declared_name(declaration: Entry, linkage_name: str, language: int, depth: int) -> SourceName:
    # The demangler gives up on some templates.
    if linkage_name and (name := origin_of(linkage_name).name) and name.scopes != (linkage_name,):
        return name
    if language in _CPLUSPLUS:  # gcc gives a static function no linkage name
        return SourceName(
            _local_scopes(declaration, depth) or _scopes(declaration), _parameters(declaration), "c++"
        )
    if language in _FORTRAN:
        return SourceName(_fortran_scopes(declaration), language="fortran")
    return SourceName(_scopes(declaration))


def _fortran_scopes(routine: Entry) -> tuple[str, ...]:
    """A submodule is named MODULE.SUBMODULE, and a contained routine goes under its host."""
    outer = [scope for scope in routine.ancestors() if scope.tag in (Tag.MODULE, Tag.SUBPROGRAM)]
    return tuple(".".join(entry.string(At.NAME) for entry in reversed([routine, *outer])).split("."))


def _scopes(entry: Entry) -> tuple[str, ...]:
    outer = [scope.string(At.NAME) for scope in entry.ancestors() if scope.tag in _SCOPES]
    return tuple(map(composed, [*filter(None, reversed(outer)), entry.string(At.NAME)]))


def _local_scopes(member: Entry, depth: int) -> tuple[str, ...]:
    """Those of a lambda, which goes by its line, or of a member of a class inside a function."""
    function = next((outer for outer in member.ancestors() if outer.tag == Tag.SUBPROGRAM), None)
    if function is None or member.parent is None or member.parent.tag not in _SCOPES:
        return ()
    owner = member.parent.string(At.NAME)
    if not owner or owner.startswith("<lambda"):
        line = member.number(At.DECL_LINE) or member.parent.number(At.DECL_LINE)
        owner = f"'lambda_{line}'"
    return *name_of(function, depth + 1).scopes, owner, member.string(At.NAME)


def _parameters(declaration: Entry) -> str:
    spelled = (c for c in declaration.children() if c.tag == Tag.PARAMETER and not c.has(At.ARTIFICIAL))
    return f"({', '.join(_type_name(child).removesuffix(' const') for child in spelled)})"


def _type_name(user: Entry, depth: int = 0) -> str:
    if depth > _MAX_NESTING:
        raise CorruptError("a type is defined by itself")
    kind = user.reference(At.TYPE)
    if kind is None:
        return "void"
    if kind.tag in _TYPE_SUFFIXES:
        return _type_name(kind, depth + 1) + _TYPE_SUFFIXES[kind.tag]
    name = "::".join(_scopes(kind))
    return _GCC_SPELLINGS.get(name, name)


def plain_type(user: Entry) -> str:
    """An entry's type as far as it matters to the code: without typedefs, and with all pointers alike."""
    name = _type_name(user).replace(" const", "").replace(" volatile", "")
    return "*" if name.endswith(("*", "&")) else name


def abstract_origin(instance: Entry) -> Entry:
    """The definition that a clone or an inlined copy was made from."""
    return next((entry for entry in instance.lineage if not entry.has(At.ABSTRACT_ORIGIN)), instance)


def own_name(function: Entry) -> str:
    return function.holder_of(At.NAME).string(At.NAME)


def is_async_body(function: Entry) -> bool:
    """rustc calls it {async_fn#0} or {async_block#0}."""
    return own_name(function).startswith("{async_")


def is_library_wrapper(copy: Entry) -> bool:
    """Whether it is one of the wrappers in which _FORTIFY_SOURCE encloses calls such as memcpy."""
    declaration = copy.lineage[-1]
    # The body of a coroutine is artificial too, but has no line.
    is_marked = declaration.has(At.ARTIFICIAL) and declaration.has(At.DECL_LINE)
    return is_marked and declaration.parent is declaration.unit.root


def declared_at(function: Entry) -> tuple[Unit, int | None, int]:
    """The unit whose file table applies, the number of the file, and the line."""
    in_file, on_line = function.holder_of(At.DECL_FILE), function.holder_of(At.DECL_LINE)
    return in_file.unit, in_file.number(At.DECL_FILE), on_line.number(At.DECL_LINE) or 0


@per_unit
def definitions(unit: Unit) -> list[Entry]:
    return [entry for entry in unit.entries({Tag.SUBPROGRAM}) if not entry.has(At.DECLARATION)]


@per_unit
def _definitions_by_start(unit: Unit) -> dict[int, list[Entry]]:
    by_start: dict[int, list[Entry]] = {}
    for entry in definitions(unit):
        for span in entry.ranges():
            by_start.setdefault(span.start, []).append(entry)
    return by_start


def functions_starting_at(info: DebugInfo, address: int) -> Iterator[Entry]:
    for unit in info.units_with_code_at(address)[:_MAX_UNITS_AT_ADDRESS]:
        yield from _definitions_by_start(unit).get(address, ())


def function_starting_at(info: DebugInfo, address: int) -> Entry | None:
    return next(functions_starting_at(info, address), None)


def enclosing_functions(body: Entry) -> list[SourceName]:
    """The function in whose source an outlined body stands: the last to begin before it.

    Instances of a template begin on the same line, so there may be several.
    """
    unit, file, line = declared_at(body)
    before: dict[int, list[SourceName]] = {}
    for function in definitions(unit):
        *place, start = declared_at(function)
        if (
            place == [unit, file]
            and 0 < start <= line
            and function not in body.lineage
            and is_outermost(function)
        ):
            before.setdefault(start, []).append(name_of(function))
    return before[max(before)] if before else []


def is_outermost(function: Entry) -> bool:
    """Not another body, and not a lambda, which may end before the body begins."""
    declaration = function.lineage[-1]
    origin = origin_of(declaration.string(At.NAME) or declaration.string(At.LINKAGE_NAME))
    is_local = any(outer.tag == Tag.SUBPROGRAM for outer in declaration.ancestors())
    return origin.kind in ("function", "clone") and not is_local and not declaration.has(At.ARTIFICIAL)


def is_from_gcc(unit: Unit) -> bool:
    return unit.root.string(At.PRODUCER).startswith("GNU ")


def _gcc_flags(unit: Unit) -> list[str]:
    """Empty for another compiler, and with -gno-record-gcc-switches."""
    words = unit.root.string(At.PRODUCER).split()
    return [word for word in words if word.startswith("-")] if is_from_gcc(unit) else []


@per_unit
def was_optimised(unit: Unit) -> bool:
    if flags := _gcc_flags(unit):
        levels = [flag for flag in flags if flag.startswith("-O")]
        return bool(levels) and levels[-1] != "-O0"
    fields = {field[:2] for layout in unit.abbreviations.complete().values() for field in layout.fields}
    if is_from_gcc(unit) or unit.version < 4:
        # A variable needs a list of locations when it moves between registers.
        return any((At.LOCATION, form) in fields for form in LOCATION_LIST_FORMS)
    # clang describes a function's calls only when it optimises.
    return any(attribute in (At.CALL_ALL_CALLS, At.GNU_ALL_CALL_SITES) for attribute, _ in fields)


def gcc_may_have_folded(unit: Unit) -> bool:
    """-fipa-icf is on from -O2."""
    flags = _gcc_flags(unit)
    if not flags:
        return is_from_gcc(unit)
    if choices := [flag for flag in flags if flag in ("-fipa-icf", "-fno-ipa-icf")]:
        return choices[-1] == "-fipa-icf"
    return any(flag.startswith("-O") and flag not in ("-O0", "-O", "-O1", "-Og") for flag in flags)
