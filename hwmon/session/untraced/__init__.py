"""Follow the target without ptrace, through counters that its tasks inherit."""
