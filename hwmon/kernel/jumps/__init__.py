"""Jumps in a program's code, and the stubs that they lead to.

A stub calls the probes of each instruction that the jump replaces, runs the instruction, and jumps back.
"""

from hwmon.kernel.jumps.aarch64 import assemble as _assemble_aarch64
from hwmon.kernel.jumps.stubs import OutOfReachError, Stubs, Window
from hwmon.kernel.jumps.x86_64 import assemble as _assemble_x86_64
from hwmon.kernel.libc import MACHINE

assemble = _assemble_aarch64 if MACHINE == "aarch64" else _assemble_x86_64

__all__ = ["OutOfReachError", "Stubs", "Window", "assemble"]
