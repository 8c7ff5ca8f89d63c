"""The engines' names. Each is a module of this package, with an `ENGINE`, and is loaded when needed."""

ENGINES = ("ring", "ptrace", "software", "patch")
"""Those with breakpoints first, in the order in which `auto` tries them. A report names the last in use."""
PATCH_ENGINE = "patch"
"""The one that `auto` moves to when breakpoints are too few or too slow."""
CHOICES = ("auto", *sorted(ENGINES))
TRAP_ENGINE = "software"
"""The one that works as hwmon's own hooks do, and so tells what they cost."""
