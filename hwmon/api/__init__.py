"""The public Python API, apart from Counters."""
