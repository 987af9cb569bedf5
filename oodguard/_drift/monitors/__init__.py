"""Sequential tests on a scored stream. Pure."""
