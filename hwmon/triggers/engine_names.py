"""The engines' names, which are needed before any of their code is loaded."""

PATCH_ENGINE = "patch"
ENGINES = ("ring", "ptrace", "software", PATCH_ENGINE)
"""Those with breakpoints are modules of `breakpoints.engines`, and are tried in this order."""
CHOICES = ("auto", *sorted(ENGINES))
TRAP_ENGINE = "software"
"""The one that works as hwmon's own hooks do, and so tells what they cost."""


def allowed_engines(choice: str) -> tuple[str, ...]:
    return ENGINES if choice == "auto" else (choice,)
