"""The time and memory that --report takes to merge a large job: 1,000 ranks of 64 threads and 20 regions."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.timing import HWMON, ROOT, build, cost

THREADS, REGIONS = 64, 20


def one_rank(directory: Path) -> dict:
    """A real result with the default events, its rows copied to the job's size."""
    programs = ROOT / "tests" / "programs"
    program = build(programs / "cli" / "workers.c", directory / "workers", f"-I{programs}")
    subprocess.run(
        [*HWMON, "--no-cmd-output", "-f", "work", "-o", directory / "one.json", program], check=True
    )
    result = json.loads((directory / "one.json").read_text())
    (region,) = result["regions"]
    workers = [thread for thread in region["threads"] if thread["calls"]]
    region["threads"] = [workers[n % len(workers)] | {"tid": n} for n in range(THREADS)]
    return result | {"regions": [region | {"name": f"work{n}"} for n in range(REGIONS)]}


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="hwmon-bench-") as name:
        directory = Path(name)
        result = one_rank(directory)
        result["machine"]["rank"] = "RANK"
        text, files = json.dumps(result), [directory / f"{rank}.json" for rank in range(1000)]
        for rank, file in enumerate(files):
            file.write_text(text.replace('"RANK"', str(rank)))
        for ranks, output in ((250, "txt"), (500, "txt"), (1000, "txt"), (1000, "json")):
            taken = cost([*HWMON, "-o", directory / f"job.{output}", "--report", *files[:ranks]])
            print(
                f"{ranks:,} ranks ({ranks * len(text) / 1e6:,.0f} MB) to job.{output}: "
                f"{taken.seconds:.1f} s, {taken.megabytes:.0f} MB",
                flush=True,
            )
