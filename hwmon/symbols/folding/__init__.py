"""Functions with identical code, which a compiler or a linker has folded into one.

The name that gave way is left as an alias, as a thunk, or only in the debug information.
"""
