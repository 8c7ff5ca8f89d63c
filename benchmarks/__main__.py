"""`python -m benchmarks [PART]...` runs the parts that are named, or all."""

import compileall
import os
import subprocess
import sys

from benchmarks.timing import ROOT

PARTS = (
    *("set-up", "triggers", "patching", "causes", "sandboxes", "profile", "globs", "patch-sites"),
    *("whole-run", "scale", "regions", "merging", "slowdown", "stated-slowdown", "symbols", "page"),
)

if unknown := set(sys.argv[1:]).difference(PARTS):
    raise SystemExit(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")
os.environ["HWMON_CACHE_DIR"] = ""  # Every run is cold, unless its part gives it a cache.
compileall.compile_dir(ROOT / "hwmon", quiet=1)  # As pip does at install.
for name in sys.argv[1:] or PARTS:
    print(f"\n== {name}", flush=True)
    # A child's peak memory starts at its parent's, so no part may run in a process that another has grown.
    code = f"from benchmarks.{name.replace('-', '_')} import main; main()"
    subprocess.run([sys.executable, "-u", "-c", code], cwd=ROOT, check=True)
