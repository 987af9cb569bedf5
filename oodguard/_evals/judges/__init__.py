"""Judges: a model answers a team's own question about a call or a whole session."""
