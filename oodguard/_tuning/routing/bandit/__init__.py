"""Choosing a mode or a persona for each prompt, and learning from the verdicts. Pure."""
