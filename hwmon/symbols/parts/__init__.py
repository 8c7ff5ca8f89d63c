"""What belongs to a function besides its symbol: clones, and bodies that the compiler moved out."""
