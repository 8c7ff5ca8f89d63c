"""What a profile shows: hot places, call paths, and each thread's time."""
