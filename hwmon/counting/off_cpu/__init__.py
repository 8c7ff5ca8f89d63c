"""When each thread was off the CPU inside regions, and in which."""
