"""Draw a view on a terminal. The only user of rich."""
