"""The ways to catch a call. `protocol` says what an engine is, and `registry` lists them."""
