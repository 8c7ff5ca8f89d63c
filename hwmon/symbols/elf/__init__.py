"""ELF files: headers, symbol tables, compressed sections and separate debug files."""
