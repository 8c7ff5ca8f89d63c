"""Why an event is refused or a count is not exact, and what to try instead."""
