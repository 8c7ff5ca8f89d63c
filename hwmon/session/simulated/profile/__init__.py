"""A simulated run's counts by function and by line, and the functions worth giving to -f."""
