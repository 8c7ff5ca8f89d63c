"""Functions of the loader, the C library and the unwinder that either backend must know about."""

from contextlib import suppress
from typing import NamedTuple

from hwmon.symbols.elf.reader import DAMAGE
from hwmon.symbols.elf.symbol_table import STT_OBJECT
from hwmon.symbols.process.image import ProcessImage


class Functions(NamedTuple):
    """Library functions that get a hook.

    They matter only in a program that uses one of them, or of `used_through`.
    """

    names: tuple[str, ...]
    used_through: tuple[str, ...] = ()

    def are_used(self, image: ProcessImage) -> bool:
        return image.uses(self.names + self.used_through)

    def where_used(self, image: ProcessImage) -> list[int]:
        return list(image.addresses_of(self.names)) if self.are_used(image) else []


LOADER = "_dl_debug_state"
"""The dynamic loader calls it before and after each change, for debuggers to stop at."""
ENDING_THREADS = ("pthread_exit", "pthread_cancel", "thrd_exit")
"""These load the unwinder when they are first called."""
LONGJMP = Functions(("longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"))
LANDING = Functions(("_Unwind_SetIP",), ("_Unwind_Resume", "__gcc_personality_v0"))
"""Each language's personality routine tells the unwinder where an exception is to land."""
THREAD_END = Functions(("_Unwind_ForcedUnwind",), ENDING_THREADS)
STACK_SWITCH = Functions(("swapcontext", "setcontext", "jump_fcontext"))
MEMORY_MAPPING = ("mmap", "munmap", "mremap", "madvise", "shmat", "shmdt", "brk", "sbrk")
"""UCX, Open MPI and libfabric rewrite these, to learn when a buffer known to the network card goes away."""

_MAPPING_WATCHER_SIGNS = ("ucm_set_event_handler", "opal_mem_hooks_init", "fi_getinfo")
OPENMP_SIGNS = ("GOMP_parallel", "GOMP_parallel_start", "__kmpc_fork_call")
MPI_SIGNS = ("PMPI_Barrier", "PMPI_Finalize")


def loader_list(image: ProcessImage) -> tuple[int, int] | None:
    """The hook of glibc's loader, and the `struct r_debug` in which that lists its objects."""
    for hook in image.addresses_of([LOADER]):
        if (loader := image.holder(hook)) and image.is_whole(loader):
            with suppress(*DAMAGE):
                for symbol in (s for table in loader.binary.own_tables for s in table.named("_r_debug")):
                    if symbol.type == STT_OBJECT:
                        return hook, loader.in_process(symbol.address)
    return None


def watches_memory_mapping(image: ProcessImage) -> bool:
    return bool(image.addresses_of(_MAPPING_WATCHER_SIGNS))


def has_openmp(image: ProcessImage) -> bool:
    return bool(image.addresses_of(OPENMP_SIGNS))


def is_parallel(image: ProcessImage) -> bool:
    """Whether the process has loaded an OpenMP runtime or an MPI library."""
    return bool(image.addresses_of(OPENMP_SIGNS + MPI_SIGNS))
