"""Build hwmon/kernel/runtime/source for both architectures, so that installing needs no compiler."""

import hashlib
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import cffi
from elftools.elf.elffile import ELFFile

RUNTIME = Path(__file__).resolve().parent.parent / "hwmon" / "kernel" / "runtime"
SOURCE = RUNTIME / "source"
EXPORTED = (
    "probe_entry",
    "run_mapper",
    "start_clock",
    "call_empty_function",
    "read_into_latest",
    "own_thread_pointer",
)
# A probe saves only the general registers, and may run where the program has no C library yet.
FLAGS = """-O2 -Wall -Wextra -Werror -ffreestanding -nostdlib -static -fpie -fuse-ld=lld -mgeneral-regs-only
    -fno-stack-protector -fno-asynchronous-unwind-tables -fno-jump-tables -fomit-frame-pointer
    -fno-strict-aliasing -Wl,-e,probe_entry -Wl,--build-id=none""".split()  # noqa: SIM905
MACHINES = {"x86_64": [], "aarch64": ["-mno-outline-atomics"]}


def digest(*paths: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def compile_for(machine: str) -> tuple[bytes, dict[str, int]]:
    with tempfile.NamedTemporaryFile() as output:
        command = ["clang", f"--target={machine}-linux-gnu", *FLAGS, *MACHINES[machine]]
        subprocess.run([*command, "-T", "link.ld", "runtime.c", "-o", output.name], cwd=SOURCE, check=True)
        with open(output.name, "rb") as file:
            elf = ELFFile(file)
            symbols = {
                symbol.name: symbol["st_value"]
                for symbol in elf.get_section_by_name(".symtab").iter_symbols()
            }
            return elf.get_section_by_name(".text").data(), {name: symbols[name] for name in EXPORTED}


def built_module() -> str:
    compiler = subprocess.check_output(["clang", "--version"], text=True).partition("\n")[0]
    lines = [
        "# Generated from source/ by tools/generate_runtime.py.",
        f"SOURCES = {digest(*sorted(SOURCE.iterdir()))!r}",
        f"COMPILER = {compiler!r}",
        f"LAYOUT = 0x{digest(SOURCE / 'layout.h')}",
        "MACHINES = {",
    ]
    for machine in MACHINES:
        code, symbols = compile_for(machine)
        lines += [f"    {machine!r}: (", f"        {symbols!r},"]
        lines += [f"        {line!r}" for line in textwrap.wrap(code.hex(), 96)]
        lines += ["    ),"]
    return "\n".join([*lines, "}", ""])


if __name__ == "__main__":
    directory = Path(sys.argv[1]) if len(sys.argv) > 1 else RUNTIME
    (directory / "_built.py").write_text(built_module())
    builder = cffi.FFI()
    builder.cdef((SOURCE / "layout.h").read_text())
    builder.set_source("hwmon.kernel.runtime._layout", None)
    builder.emit_python_code(str(directory / "_layout.py"))
