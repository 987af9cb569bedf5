"""Provider requests and replies to traces."""
