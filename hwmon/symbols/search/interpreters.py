"""Programs whose functions are not machine code in a file, and what to do about those."""

import re
from collections.abc import Iterable

from hwmon.symbols.binary import Binary

_SAMPLE = "Sample instead: hwmon --smpl-per-function"
# By the name of the program or of one of its libraries: the language, and the next step.
_RUNTIMES = {
    r"(lib)?(python|pypy)": (
        "Python",
        "Sample instead: hwmon --smpl-outfile FILE names it in the stacks, under -X perf in a Python 3.12 "
        "or later that has frame pointers. Or count a block from inside, with hwmon.Counters.",
    ),
    r"(lib)?node(js)?": ("JavaScript", f"{_SAMPLE} names it if node runs with --perf-basic-prof."),
    r"java|libjvm": (
        "Java",
        f"{_SAMPLE} names it if java runs with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit.",
    ),
    r"dotnet|libcoreclr": (".NET", f"{_SAMPLE} names it under DOTNET_PerfMapEnabled=1."),
    r"(lib)?ruby": ("Ruby", f"{_SAMPLE} shows where the interpreter is."),
    r"(lib)?perl": ("Perl", f"{_SAMPLE} shows where the interpreter is."),
    r"php(-fpm|-cgi)?": ("PHP", f"{_SAMPLE} shows where the interpreter is."),
    r"lua(jit)?": ("Lua", f"{_SAMPLE} shows where the interpreter is."),
}
_VERSION = r"([-.]?\d[\w.]*|\.so[\d.]*)?"


def why_no_trigger(binaries: Iterable[Binary], name: str) -> str:
    """Empty unless one of these is an interpreter."""
    for binary in binaries:
        for pattern, (language, advice) in _RUNTIMES.items():
            if re.fullmatch(f"({pattern}){_VERSION}", binary.name):
                return (
                    f"If {name} is {language} code, it cannot be a trigger: an interpreted or "
                    f"JIT-compiled function has no fixed machine code to stop at. {advice}"
                )
    return ""
