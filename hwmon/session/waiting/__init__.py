"""Why the threads were off the CPU inside regions: where they slept, and who held their locks."""
