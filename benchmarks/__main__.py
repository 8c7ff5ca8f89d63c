"""`python -m benchmarks [PART]...` runs the parts that are named, or all."""

import compileall
import os
import sys

from benchmarks import (
    causes,
    globs,
    merging,
    page,
    patch_sites,
    patching,
    profile,
    regions,
    sandboxes,
    scale,
    set_up,
    slowdown,
    stated_slowdown,
    symbols,
    triggers,
    whole_run,
)
from benchmarks.timing import ROOT

PARTS = {
    "set-up": set_up,
    "triggers": triggers,
    "patching": patching,
    "causes": causes,
    "sandboxes": sandboxes,
    "profile": profile,
    "globs": globs,
    "patch-sites": patch_sites,
    "whole-run": whole_run,
    "scale": scale,
    "regions": regions,
    "merging": merging,
    "slowdown": slowdown,
    "stated-slowdown": stated_slowdown,
    "symbols": symbols,
    "page": page,
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    raise SystemExit(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")
os.environ["HWMON_CACHE_DIR"] = ""  # Every run is cold, unless its part gives it a cache.
compileall.compile_dir(ROOT / "hwmon", quiet=1)  # As pip does at install.
for name in sys.argv[1:] or PARTS:
    print(f"\n== {name}", flush=True)
    PARTS[name].main()
