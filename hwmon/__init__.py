"""Count what one function costs in each thread of an unmodified program.

The names in `__all__` are the public API. Every submodule is private.
"""

import importlib

from hwmon._version import __version__
from hwmon.errors import HwmonError

TYPE_CHECKING = False  # Loading typing here could hit a memory limit before the command can explain that.
if TYPE_CHECKING:
    from hwmon.api.measuring import attach, run, watch
    from hwmon.api.results import Result, load
    from hwmon.counters import Counters
    from hwmon.result import Count, Node, Region, Status, Thread

__all__ = [
    "Count",
    "Counters",
    "HwmonError",
    "Node",
    "Region",
    "Result",
    "Status",
    "Thread",
    "__version__",
    "attach",
    "load",
    "run",
    "watch",
]

# Loaded on first use, so that `hwmon --help` and a program that only wants Counters start quickly.
_HOMES = {"Counters": "hwmon.counters", "Result": "hwmon.api.results", "load": "hwmon.api.results"}
_HOMES |= dict.fromkeys(("run", "attach", "watch"), "hwmon.api.measuring")
_HOMES |= dict.fromkeys(("Count", "Node", "Region", "Status", "Thread"), "hwmon.result")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hwmon' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)
