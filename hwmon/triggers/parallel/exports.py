"""The functions of a process's OpenMP runtimes and MPI libraries that it may call.

A probe takes milliseconds to plan, and an MPI library has hundreds of functions that can block. So those
that no other file imports are left out, wherever the imports are the whole story.
"""

import re
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from typing import NamedTuple

from hwmon.symbols.binary import Binary, per_binary
from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import STT_FUNC, Symbol
from hwmon.symbols.process.image import ProcessImage
from hwmon.symbols.process.loading import Loaded
from hwmon.triggers import library_functions
from hwmon.triggers.parallel.roles import OPENMP_PREFIXES, Role, mpi_operation, mpi_role, openmp_role

_ONLY_A_RUNTIME = re.compile(r"lib([gi]?omp|mpi)")
"""Any other file has the runtime linked into it, and calls it without importing anything."""
_FORTRAN_BINDINGS = ("pmpi_barrier_", "pmpi_barrier_f08_", "pmpir_barrier_f08_")
_C_BINDING = re.compile(r"P?MPIX?_[A-Z]+_?[a-z]\w*(?<!_f)(?<!_f08)")
_RESERVED = ("GOMP_", "__kmpc_", "PMPI")
_MPI_STARTS = frozenset(("init", "init_thread", "session_init"))

_NamesIn = Callable[[Binary], set[str]]


class Export(NamedTuple):
    """`address` is the file's. If not `is_imported`, there is no sign that the program ever calls it."""

    loaded: Loaded
    address: int
    name: str
    role: Role
    is_imported: bool
    is_openmp: bool

    @property
    def may_hand_out_work(self) -> bool:
        return self.role.hands_out_work or (self.role is Role.UNKNOWN and self.is_openmp)


class Exports(NamedTuple):
    """All that decides which functions are in use. `openmp_imports` may hold a few other names too."""

    runtimes: frozenset[Loaded] = frozenset()
    openmp_imports: frozenset[str] = frozenset()
    libraries: frozenset[Loaded] = frozenset()
    mpi_imports: frozenset[str] = frozenset()

    @classmethod
    def of(cls, image: ProcessImage) -> "Exports":
        runtimes = frozenset(image.answers(_defines, library_functions.OPENMP_SIGNS))
        libraries = frozenset(image.answers(_defines, library_functions.MPI_SIGNS))
        bindings = libraries.union(image.answers(_defines, _FORTRAN_BINDINGS)) if libraries else libraries
        openmp_imports = _imports(image, _openmp_names, runtimes)
        return cls(runtimes, openmp_imports, libraries, _imports(image, _mpi_operations, bindings))

    def in_use(self) -> list[Export]:
        """The functions that the process may call, and that have some role."""
        return [
            *(export for runtime in self.runtimes for export in _of_openmp(runtime, self.openmp_imports)),
            *(export for library in self.libraries for export in _of_mpi(library, self.mpi_imports)),
        ]


def _imports(image: ProcessImage, names_in: _NamesIn, runtime: Set[Loaded]) -> frozenset[str]:
    """The names that the process's files import, without those of the runtime's own files."""
    if not runtime:
        return frozenset()
    own = set(filter(_is_only_a_runtime, runtime))
    users = image.answers(_names_of, names_in)
    return frozenset().union(*(names for user, names in users.items() if user not in own))


def _names_of(loaded: Loaded, names_in: _NamesIn) -> set[str]:
    return names_in(loaded.binary)


def _of_openmp(runtime: Loaded, imports: Set[str]) -> Iterator[Export]:
    """What hands out work is never left out, since a JIT's code imports nothing."""
    functions = _openmp_functions(runtime.binary)
    is_linked_in = not _is_only_a_runtime(runtime)
    are_imports_known = not is_linked_in and any(symbol.name in imports for symbol, _ in functions)
    for symbol, role in functions:
        is_imported = are_imports_known and symbol.name in imports
        is_possible = not are_imports_known or role.hands_out_work or role is Role.GNU_TEAM_END
        if is_imported or (is_possible and _is_the_runtimes(symbol.name, role)):
            yield Export(
                runtime, symbol.address, symbol.name, role, is_imported or is_linked_in, is_openmp=True
            )


def _of_mpi(library: Loaded, imports: Set[str]) -> Iterator[Export]:
    """If nothing imports MPI_Init, the program looks its functions up by name, as Julia and ctypes do."""
    is_linked_in = not _is_only_a_runtime(library)
    is_possible = is_linked_in or imports.isdisjoint(_MPI_STARTS)
    for symbol, operation in _mpi_functions(library.binary):
        if is_possible or operation in imports:
            is_imported = operation in imports and not is_linked_in
            role = mpi_role(symbol.name)
            if role is not Role.NONE and (is_imported or _is_the_runtimes(symbol.name, role)):
                yield Export(
                    library, symbol.address, symbol.name, role, is_imported or is_linked_in, is_openmp=False
                )


def _is_the_runtimes(name: str, role: Role) -> bool:
    """A program may well call a function of its own omp_kernel or MPI_Setup."""
    return role is not Role.UNKNOWN or name.startswith(_RESERVED)


def _is_only_a_runtime(loaded: Loaded) -> bool:
    return not loaded.is_program and bool(_ONLY_A_RUNTIME.match(loaded.binary.name))


def _defines(loaded: Loaded, names: tuple[str, ...]) -> bool:
    return _has_any(loaded.binary, names)


@per_binary
def _has_any(binary: Binary, names: tuple[str, ...]) -> bool:
    with suppress(*DAMAGE):
        return any(table.named(name) for table in binary.own_tables for name in names)
    return False


def _functions(binary: Binary, prefixes: tuple[str, ...]) -> Iterator[Symbol]:
    """The file's functions with these prefixes. A name with a dot is a part that a compiler split off."""
    with suppress(*DAMAGE):
        for table in binary.own_tables:
            for prefix in prefixes:
                for symbol in table.containing(prefix):
                    if symbol.type == STT_FUNC and symbol.name.startswith(prefix) and "." not in symbol.name:
                        yield symbol


@per_binary
def _openmp_functions(binary: Binary) -> list[tuple[Symbol, Role]]:
    symbols = _functions(binary, (*OPENMP_PREFIXES, "OMP_"))
    return [(symbol, role) for symbol in symbols if (role := openmp_role(symbol.name)) is not Role.NONE]


@per_binary
def _mpi_functions(binary: Binary) -> list[tuple[Symbol, str]]:
    """MPI's functions for C, each with its operation.

    Those are the ones in which Fortran's bindings and other tools' wrappers all end.
    """
    symbols = _functions(binary, ("PMPI_", "PMPIX_", "MPI_", "MPIX_"))
    return [(symbol, mpi_operation(symbol.name)) for symbol in symbols if _C_BINDING.fullmatch(symbol.name)]


@per_binary
def _mpi_operations(binary: Binary) -> set[str]:
    return set(map(mpi_operation, _names(binary, ("MPI_", "MPIX_", "mpi_", "mpix_"))))


@per_binary
def _openmp_names(binary: Binary) -> set[str]:
    return _names(binary, (*OPENMP_PREFIXES, "OMP_", "kmp_set_"))


def _names(binary: Binary, prefixes: tuple[str, ...]) -> set[str]:
    """All the dynamic symbols with these prefixes, and some more: a name may be the tail of a longer one."""
    with suppress(*DAMAGE):
        if ".dynsym" in binary.elf.sections:
            strings = binary.own_tables[0].strings
            patterns = (prefix.encode() + rb"\w+" for prefix in prefixes)
            return {name.decode() for pattern in patterns for name in re.findall(pattern, strings)}
    return set()
