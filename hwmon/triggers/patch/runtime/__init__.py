"""The code that the patch engine puts into a process, and the memory that it shares with hwmon."""
