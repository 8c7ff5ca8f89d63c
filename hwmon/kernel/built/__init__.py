"""Machine code that tools/generate_machine_code.py has built, so that installing needs no compiler."""

import functools
import os

from hwmon.kernel.built._index import SYMBOLS


@functools.cache
def load(name: str, machine: str) -> tuple[bytes, dict[str, int]]:
    """The code, and the value of each of its global symbols."""
    with open(os.path.join(os.path.dirname(__file__), f"{name}-{machine}.bin"), "rb", buffering=0) as file:
        return file.read(), SYMBOLS[f"{name}-{machine}"]
