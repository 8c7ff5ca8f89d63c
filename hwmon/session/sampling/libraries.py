"""Tell the system's libraries by the paths of their files."""

import os
import re
from functools import lru_cache

_OPENMP_RUNTIME = re.compile(r"lib(gomp|omp|iomp5)[-.]")
_THREAD_START = re.compile(r"(libc|libpthread|ld-musl)[-.]")
_C_LIBRARY = re.compile(r"(libc|libpthread|ld-linux|ld-musl)[-.]|\[(vdso|kernel)\]")


@lru_cache(maxsize=4096)
def is_openmp_runtime(path: str) -> bool:
    return bool(_OPENMP_RUNTIME.match(os.path.basename(path)))


@lru_cache(maxsize=4096)
def is_c_library(path: str) -> bool:
    return bool(_C_LIBRARY.match(os.path.basename(path)))


@lru_cache(maxsize=4096)
def is_thread_start(path: str) -> bool:
    """Whether that file has the outermost frames of a thread that is not the first."""
    return bool(_THREAD_START.match(os.path.basename(path)))
