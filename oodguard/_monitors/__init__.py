"""Sequential tests on a scored stream. Pure: no I/O, clock or global rng."""
