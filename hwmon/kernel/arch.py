"""The modules for this machine's architecture. Both architectures offer the same names."""

from typing import TYPE_CHECKING

from hwmon.errors import CannotMeasureError
from hwmon.kernel.libc import MACHINE

if TYPE_CHECKING or MACHINE == "x86_64":
    from hwmon.kernel.x86_64 import continuation, recovery
    from hwmon.kernel.x86_64 import cpu as arch
elif MACHINE == "aarch64":
    from hwmon.kernel.aarch64 import continuation, recovery
    from hwmon.kernel.aarch64 import cpu as arch
else:
    raise CannotMeasureError(f"hwmon runs on x86-64 and arm64, and this machine is {MACHINE}. Use perf stat.")

__all__ = ["arch", "continuation", "recovery"]
