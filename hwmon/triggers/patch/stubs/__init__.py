"""Jumps in a program's code, and the stubs that they lead to.

A stub calls the probes of each instruction that the jump replaces, runs the instruction, and jumps back.
"""

from typing import TYPE_CHECKING

from hwmon.kernel.libc import MACHINE
from hwmon.kernel.moved import OutOfReachError
from hwmon.triggers.patch.stubs.model import Detour, Shortcut, Shortcuts, Stubs, Window

if TYPE_CHECKING or MACHINE == "x86_64":
    from hwmon.triggers.patch.stubs import x86_64 as machine
else:
    from hwmon.triggers.patch.stubs import aarch64 as machine

__all__ = ["Detour", "OutOfReachError", "Shortcut", "Shortcuts", "Stubs", "Window", "machine"]
