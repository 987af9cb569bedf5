"""The model calls of an agent framework's run, read from its result or its stream."""
