"""Second opinions: another model answers the same request, and the answers are compared."""
