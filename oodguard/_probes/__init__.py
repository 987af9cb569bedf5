"""Asking the model again: what to ask, and what its answers show. Pure."""
