"""Finish a write or a receive that a tracer's stop has cut short."""
