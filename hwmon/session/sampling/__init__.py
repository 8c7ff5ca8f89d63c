"""Sampling. `taking/` works while the target runs, and `results/` names and adds up what it has kept."""
