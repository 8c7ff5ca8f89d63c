"""Count the work that hwmon does inside one of its methods, which unlike its time is the same in each run."""

import os
import pkgutil
import sys

from tests.support import calling


def count_in(class_name, method, log):
    """`log` gets a line for each call of the method, with the number of lines of Python that it ran."""
    owner = pkgutil.resolve_name(class_name)
    real = getattr(owner, method)

    def counted(*arguments):
        lines = 0

        def trace(_frame, event, _argument):
            nonlocal lines
            lines += event == "line"
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            return real(*arguments)
        finally:
            sys.settrace(previous)
            with open(log, "a") as file:
                print(lines, file=file)

    setattr(owner, method, counted)


def lines_run(measure, scratch, method, *arguments):
    """The run, and the lines for each call of the method."""
    log = scratch / f"lines-{os.urandom(4).hex()}"
    class_name = f"{method.__module__}:{method.__qualname__.partition('.')[0]}"
    run = measure(*arguments, change=calling(count_in, class_name, method.__name__, log))
    return run, list(map(int, log.read_text().split()))
