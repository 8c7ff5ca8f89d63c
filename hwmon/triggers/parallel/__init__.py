"""What hwmon knows of OpenMP runtimes and MPI libraries.

- `roles` tells from a function's name whether it hands out work or waits.
- `exports` finds those functions in a process, and `locks` the part of a lock that waits.
- `reach` tells whether a region can hand out work, for the engines that cannot watch it do so.
"""
