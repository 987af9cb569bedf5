"""The ways in which other tools record model calls. Each format is an entry point."""
