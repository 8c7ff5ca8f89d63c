"""The patch engine's parts: which probes go where, the jumps to them, and the sums that come back."""
