"""A function's inlined copies: finding them, their edges, and signs of those that cannot be seen."""
