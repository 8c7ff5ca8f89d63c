"""Which events are counted together, where, and in which run."""
