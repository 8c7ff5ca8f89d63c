"""A system call that hwmon may have a target make, as far as it is known beforehand."""

from collections.abc import Sequence
from typing import NamedTuple

from hwmon.kernel.arch import arch

ANY = None
"""An argument that is known only when the call is made, such as an address."""


class Call(NamedTuple):
    """The arguments after the last of `arguments` may hold anything too."""

    name: str
    arguments: tuple[int | None, ...] = ()

    @property
    def number(self) -> int:
        return int(getattr(arch, f"SYS_{self.name}"))

    def filled_with(self, values: Sequence[int]) -> list[int]:
        """One of `values` takes the place of each ANY."""
        assert len(values) == self.arguments.count(ANY)
        remaining = iter(values)
        return [next(remaining) if argument is None else argument for argument in self.arguments]


SIG_SETMASK = 2
BLOCK_SIGNALS = Call("rt_sigprocmask", (SIG_SETMASK, ANY, 0, 8))
UNMAP = Call("munmap", (ANY, ANY))
