"""From verdicts to risk and error rates. Pure: no I/O, clock or global rng."""
