"""The views of a sampled or simulated profile."""
