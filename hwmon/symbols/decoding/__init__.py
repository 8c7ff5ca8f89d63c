"""From bytes to instructions and their operands, in one form for x86-64 and arm64."""
