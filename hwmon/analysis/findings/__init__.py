"""What a person should read first in a result."""
