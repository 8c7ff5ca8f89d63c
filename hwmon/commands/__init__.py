"""What each kind of command line does once it is parsed."""
