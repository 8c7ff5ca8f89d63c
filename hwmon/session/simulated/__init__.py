"""--simulate: run the command under Valgrind's callgrind, and read what that writes."""
