"""The two processes of a run: the front, which the user sees, and the guardian, which measures."""
