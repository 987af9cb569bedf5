"""What verdicts say about modes, reasoning length, personas and the use of context. Pure."""
