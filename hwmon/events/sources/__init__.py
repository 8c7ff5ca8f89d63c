"""Where event names are defined. `catalog` asks each source in turn."""
