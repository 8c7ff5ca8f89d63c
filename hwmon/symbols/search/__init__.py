"""From a location that the user typed to its sites, or to the reason that there are none."""
