"""Running the gate before a deploy."""
