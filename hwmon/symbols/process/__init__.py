"""The files that a running process has mapped, and the addresses that they have there."""
