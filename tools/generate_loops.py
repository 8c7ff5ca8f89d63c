"""Build the program of --self-test for both architectures, so that hwmon needs no compiler."""

import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "hwmon" / "commands" / "self_test" / "program"
MACHINES = ("x86_64", "aarch64")
FLAGS = [
    *("-Os", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-fno-stack-protector", "-fno-pie"),
    *("-nostdlib", "-static", "-fuse-ld=lld", "-Wl,--build-id=none"),
    # All of the code then lies in one page, which is there before a loop starts.
    "-Wl,--no-rosegment",
]


def build(directory: Path) -> None:
    for machine in MACHINES:
        output = directory.resolve() / f"loops-{machine}"
        command = ["clang", f"--target={machine}-linux-gnu", *FLAGS, "main.c", f"{machine}.S", "-o", output]
        subprocess.run(command, cwd=PROGRAM, check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else PROGRAM)
