"""What is kept of single calls: their wall times, the slowest ones, and a trace of them all."""
