"""The ways to make a thread's passing a point known: each is a module with an `ENGINE`."""
