"""What was learnt about a file, kept on disk for later runs. A failure here costs only time."""
