"""The kernel's functions, from /proc/kallsyms."""

from bisect import bisect_right

from hwmon.kernel import procfs

_CODE = (b"t", b"T", b"w", b"W")
_ENDS_OF_CODE = (b"_etext", b"_einittext")


class KernelNames:
    """To a user whom kptr_restrict or perf_event_paranoid excludes, every address reads as zero."""

    def __init__(self, kallsyms: bytes | None = None) -> None:
        text = procfs.read("/proc/kallsyms") if kallsyms is None else kallsyms
        # The addresses all have 16 digits, so the lines sort as they do, and only a few need parsing.
        self._lines = sorted(line for line in text.split(b"\n") if line[:16].strip(b"0"))

    def name_at(self, address: int) -> str | None:
        """There are no sizes: a function ends where the next symbol is."""
        after = bisect_right(self._lines, b"%016x~" % address)
        if not 0 < after < len(self._lines):
            return None
        first = bisect_right(self._lines, self._lines[after - 1][:16])
        aliases = [line.split()[1:3] for line in self._lines[first:after]]
        names = [name for kind, name in aliases if kind in _CODE and name not in _ENDS_OF_CODE]
        if not names:
            return None
        best = min(names, key=lambda name: (name.startswith(b"_"), len(name))).decode(errors="replace")
        return best.partition(".")[0] or best  # Clones, such as f.isra.0 and f.cold, go under their function.
