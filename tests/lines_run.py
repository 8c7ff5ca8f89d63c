"""Count work instead of timing it."""

import sys


def lines_run(work, *arguments):
    """Of Python, in the second of two calls. Each turn of a loop counts, also in a comprehension."""
    lines = 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    work(*arguments)  # It may have modules to load.
    before = sys.gettrace()
    sys.settrace(count)
    try:
        work(*arguments)
    finally:
        sys.settrace(before)
    return lines
