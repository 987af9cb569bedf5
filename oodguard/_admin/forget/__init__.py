"""Erasing a user, a session or a trace from everything that is stored."""
