"""What a call is, and reading one from a payload. Standard library only."""
