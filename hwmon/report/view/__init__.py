"""What a report for people says, as lines and grids. It does not depend on how they are drawn."""
