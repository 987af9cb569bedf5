"""Traces, the queue of those that wait to be scored, and what was turned away."""
