"""What the table says of waiting: its causes and places, locks, and who held a team up."""
