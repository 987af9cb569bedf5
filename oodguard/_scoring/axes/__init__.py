"""The ways of being unusual, one to a file."""
