"""Spins until its input ends, and prints the longest gap between two looks at the clock, in milliseconds."""

import select
import sys
import time

print("ready", flush=True)
longest, last = 0.0, time.monotonic()
while not select.select([sys.stdin], [], [], 0)[0]:
    now = time.monotonic()
    longest, last = max(longest, now - last), now
print(longest * 1000)
