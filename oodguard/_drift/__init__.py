"""Tests of a window of traffic against a baseline. Pure: no I/O, clock or global rng."""
