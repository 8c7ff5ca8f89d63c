"""Open counters, their readings, and the sums of those for each thread and region."""
