"""The engines' names. Each is a module of this package, with an `ENGINE`, and is loaded when needed."""

ENGINES = ("ring", "ptrace", "software")
"""Cheapest first, which is the order in which `auto` tries them."""
CHOICES = ("auto", *sorted(ENGINES))
TRAP_ENGINE = "software"
"""The one that works as hwmon's own hooks do, and so tells what they cost."""
