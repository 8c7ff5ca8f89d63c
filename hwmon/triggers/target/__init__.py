"""A watched process's memory: its traps, its stacks, and its own use of SIGTRAP."""
