"""Option values from text. Each function raises ValueError, saying what it expected."""

import re
from collections.abc import Callable

from hwmon.plan import Sweep

MAX_CPUS = 8192  # the kernel's largest NR_CPUS
MAX_SECONDS = 1e9

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_PER_CALL = r"/\s*(?i:call|invocation)\s*"
FIGURE = rf"(?:[^=,/]|(?!{_PER_CALL}=)/[^/]*/)+(?:{_PER_CALL})?"
"""The left side of a limit or a budget. An event such as cpu/event=0x3c,umask=1/ holds = and , too."""
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}


def whole_number(least: int, most: int = 2**63 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            number = int(text, 16 if "x" in text.lower() else 10)
        except ValueError:
            number = least - 1
        if not least <= number <= most:
            raise ValueError(
                f"expected a whole number from {least}" + (f" to {most}" if number > most else "")
            )
        return number

    return parse


def duration(unit: str, least: float = 0.001) -> Callable[[str], float]:
    """Seconds, from a number that is in `unit` unless it names its own."""

    def parse(text: str) -> float:
        match = re.fullmatch(rf"({_NUMBER})\s*(ms|s|min|m|h)?", text.strip().lower())
        seconds = float(match[1]) * _SECONDS_IN[match[2] or unit] if match else -1
        if not least <= seconds <= MAX_SECONDS:
            limits = f"{least / _SECONDS_IN[unit]:g} to {MAX_SECONDS / _SECONDS_IN[unit]:g} {unit}"
            raise ValueError(f"expected a time from {limits}, such as 2, 1.5s or 200ms")
        return seconds

    return parse


def pids(text: str) -> tuple[int, ...]:
    """Separated by commas, or by white space as pidof and pgrep print them."""
    words = text.replace(",", " ").split()
    if not words:
        raise ValueError("it is empty. If it comes from pgrep or pidof, that found no process")
    return tuple(map(whole_number(1, 2**31 - 1), words))


def period(text: str) -> int:
    first, *others = text.strip(", ").split(",")
    if others:
        raise ValueError("only the first event is sampled, so give one period")
    return whole_number(1)(first)


def cpu_list(text: str) -> tuple[int, ...]:
    cpus: set[int] = set()
    for part in "".join(text.split()).strip(",").split(","):
        match = re.fullmatch(r"(\d{1,20})(?:-(\d{1,20}))?", part)
        if not match:
            raise ValueError("expected CPU numbers and ranges, such as 0,2-5")
        first = int(match[1])
        last = int(match[2] or match[1])
        if first > last:
            raise ValueError(f"the range {part} runs backwards")
        if last >= MAX_CPUS:
            raise ValueError(f"CPU numbers are below {MAX_CPUS}")
        cpus.update(range(first, last + 1))
    return tuple(sorted(cpus))


def privilege_levels(text: str) -> tuple[str, ...]:
    """Each entry becomes "u", "k", "uk", or "" for the default. pfmon also spells u as 3 and k as 0."""
    entries = "".join(text.lower().split()).rstrip(",").replace("3", "u").replace("0", "k").split(",")
    if not any(entries) or set("".join(entries)) - set("uk"):
        raise ValueError("expected u, k or uk for each -e, such as u,k")
    return tuple("".join(level for level in "uk" if level in entry) for entry in entries)


def regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        hint = "; write .* for any text" if "*" in text else ""
        raise ValueError(f"not a regular expression: {error}{hint}") from None
    return text


def regex_or_glob(text: str) -> str:
    regex(re.sub(r"[*?]", ".", text))
    return text


def name(text: str) -> str:
    return path(text.strip())


def path(text: str) -> str:
    if not text:
        raise ValueError("it is empty")
    return text


def names(text: str) -> tuple[str, ...]:
    """Split at commas, except those of a C++ signature, template or operator."""
    pieces = [""]
    depth = 0
    for token in re.findall(r"\boperator\s*(?:<=>|<<?|>>?|->|,)|->|.", text, re.DOTALL):
        depth += (token in ("(", "<", "[", "{")) - (token in (")", ">", "]", "}"))
        if token == "," and depth <= 0:
            pieces.append("")
        else:
            pieces[-1] += token
    found = tuple(piece.strip() for piece in pieces if piece.strip())
    if not found:
        raise ValueError("it is empty")
    return found


def figure_name(text: str) -> str:
    return re.sub(r"\s*/\s*", "/", name(text))


def limits(text: str) -> tuple[tuple[str, float], ...]:
    """WHAT=PERCENT pairs."""
    pair = rf"\s*({FIGURE})=\s*\+?({_NUMBER})\s*%?\s*(?:,|$)"
    if not re.fullmatch(f"(?:{pair})+", text.strip()):
        raise ValueError("expected EVENT=PERCENT, such as instructions=2, task-clock/call=10 or wall=5")
    found = tuple((figure_name(event), float(percent)) for event, percent in re.findall(pair, text))
    if any(percent == float("inf") for _, percent in found):
        raise ValueError("the percentage is too large")
    return found


def sweep(text: str) -> Sweep:
    """A backslash keeps a comma inside a value."""
    variable, equals, listed = (part.strip() for part in text.partition("="))
    pieces = (piece.strip().replace("\\,", ",") for piece in re.split(r"(?<!\\),", listed))
    found = tuple(filter(None, pieces))
    if not (equals and found and re.fullmatch(r"[^\s,]+", variable)):
        raise ValueError("expected a variable and its values, such as OMP_NUM_THREADS=1,2,4")
    if len(set(found)) < len(found):
        raise ValueError("a value is given twice; -r repeats each one")
    return Sweep(variable, found)
