"""What code must be like for a stub to count its calls by itself. stubs/shortcuts.py has that stub."""
