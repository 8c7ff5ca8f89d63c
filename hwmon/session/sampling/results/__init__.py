"""From stacks of addresses to named paths, and from those to a profile."""
