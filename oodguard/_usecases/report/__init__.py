"""Writing, keeping and sending reports."""
