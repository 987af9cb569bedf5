"""Provider requests and replies to traces. Standard library only."""
