"""Fitting a baseline and assessing traces against it. Pure: no I/O, clock or global rng."""
