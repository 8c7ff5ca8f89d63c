"""Names as the user types them and as compilers spell them, and whether the two match."""
