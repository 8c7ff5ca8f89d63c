"""Machine code: its instructions, how control flows through it, and what it refers to."""
