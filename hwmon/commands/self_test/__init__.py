"""--self-test: count loops of known cost, and say which of this machine's events agree."""
