"""Several results as one: runs are averaged, ranks added up, and snapshots subtracted."""
