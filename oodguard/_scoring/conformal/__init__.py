"""A fitted baseline, and the calibrated score that it gives. Pure."""
