"""Take samples and look at sleeping threads, at the least cost. Nothing here needs a name."""
