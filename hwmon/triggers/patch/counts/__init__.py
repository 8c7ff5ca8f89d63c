"""Carry what the runtime has counted in a thread into that thread's tallies."""
