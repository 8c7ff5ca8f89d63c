"""How long a name takes to become an address, beside gdb setting the same breakpoint.

Each figure is the best of several runs of a whole command. For libLLVM it is the time added to the
same command without the name: once for resolving alone, with its imports, and once for all that -f
adds, tracing included. For the program with much DWARF it is all of the time.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import GDB, HWMON, cost
from hwmon.symbols.elf.reader import ElfFile, FileContents

RUNS = 9
DWARF_BYTES = 100 << 20
COUNT = [*HWMON, "-e", "page-faults", "--format", "json"]
LLVM_GOALS = {"LLVMContextCreate": 0.15, "llvm::Module::getOrInsertFunction": 1.0}

RESOLVE = """
import ctypes, os, sys, hwmon.result
ctypes.CDLL(sys.argv[1])
for name in sys.argv[2:]:
    from hwmon.symbols.names.location import parse_location
    from hwmon.symbols.process.file_cache import SymbolFiles
    from hwmon.symbols.process.image import ProcessImage
    assert ProcessImage(os.getpid(), SymbolFiles()).find_code(parse_location(name))
"""
LLVM_USER = """
void *LLVMContextCreate(void), *LLVMModuleCreateWithNameInContext(const char *, void *);
void *LLVMVoidTypeInContext(void *), *LLVMFunctionType(void *, void *, unsigned, int);
void insert(void *, const char *, long, void *)
    __asm__("_ZN4llvm6Module19getOrInsertFunctionENS_9StringRefEPNS_12FunctionTypeE");
int main(void) {
    void *context = LLVMContextCreate();
    void *type = LLVMFunctionType(LLVMVoidTypeInContext(context), 0, 0, 0);
    insert(LLVMModuleCreateWithNameInContext("m", context), "f", 1, type);
}
"""
HEADER = """
#include <map>
#include <regex>
#include <string>
#include <vector>
struct Solver { long relax(long rounds); std::map<std::string, std::vector<double>> fields; };
"""
FILLER = """
bool filler(Solver &solver, const char *text) {
    solver.fields[text].push_back(solver.relax(2));
    return std::regex_match(text, std::regex("a+b"));
}
"""
MAIN = """
static inline void work(long rounds) { for (volatile long round = 0; round < rounds; round = round + 1) {} }
long Solver::relax(long rounds) { work(rounds); return fields.size(); }
int main(int count, char **) { Solver solver; work(count); return solver.relax(count); }
"""


def added(command: list[str], baseline: list[str]) -> float:
    return cost(command, RUNS).seconds - cost(baseline, RUNS).seconds


def gdb_break(path: Path, name: str) -> list[str]:
    return [*GDB, "-ex", f"break {name}", str(path)]


def build_llvm_user(directory: Path) -> tuple[Path, Path]:
    """A program that calls both names, and the libLLVM that clang uses."""
    needed = subprocess.check_output(["ldd", shutil.which("clang") or "clang"], text=True).split()
    library = Path(next(word for word in needed if word.startswith("/") and "libLLVM" in word))
    command = ["gcc", "-g", "-xc", "-", "-xnone", str(library), "-o", str(directory / "llvm")]
    subprocess.run(command, input=LLVM_USER, text=True, check=True)
    return directory / "llvm", library


def info_size(path: Path) -> int:
    return ElfFile(FileContents(str(path))).sections[".debug_info"].size


def build_large_program(directory: Path, compiler: str) -> Path:
    """One unit full of templates, linked in many times. Every unit declares Solver::relax."""
    for name, text in (("filler", FILLER), ("main", MAIN)):
        command = [compiler, "-O1", "-g", "-xc++", "-c", "-", "-o", str(directory / f"{name}.o")]
        subprocess.run(command, input=HEADER + text, text=True, check=True)
    fillers = [directory / "filler.o"] * (DWARF_BYTES // info_size(directory / "filler.o") + 1)
    program = directory / f"large-{compiler}"
    link = ["-fuse-ld=lld", "-Wl,-z,muldefs", *fillers, directory / "main.o", "-o", program]
    subprocess.run([compiler, *map(str, link)], check=True)
    return program


def measure_llvm(directory: Path) -> None:
    program, library = build_llvm_user(directory)
    resolve, run = [sys.executable, "-c", RESOLVE, str(library)], [*COUNT, str(program)]
    for name, goal in LLVM_GOALS.items():
        resolving = added([*resolve, name], resolve)
        whole = added([*COUNT, "-f", name, str(program)], run)
        theirs = added(gdb_break(library, name), [*GDB, "-ex", "echo"])
        print(
            f"{name} in {library.name}: resolving adds {resolving:.3f} s (goal {goal} s), "
            f"{resolving / theirs:.2f} of gdb's {theirs:.3f} s; -f with its tracing adds {whole:.3f} s"
        )


def measure_dwarf(directory: Path, compiler: str) -> None:
    program = build_large_program(directory, compiler)
    for name in ("work", "Solver::relax"):
        ours, theirs = cost([*COUNT, "-f", name, str(program)], 3), cost(gdb_break(program, name), 1)
        print(
            f"{name} in {info_size(program) >> 20} MB of {compiler}'s .debug_info: {ours.seconds:.2f} s and "
            f"{ours.megabytes:.0f} MB (goals 2 s, 300 MB), {ours.seconds / theirs.seconds:.2f} of gdb's "
            f"{theirs.seconds:.2f} s and {theirs.megabytes:.0f} MB"
        )
    program.unlink()


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="hwmon-bench-") as name:
        measure_llvm(Path(name))
        for compiler in ("g++", "clang++"):
            measure_dwarf(Path(name), compiler)
