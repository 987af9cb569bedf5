"""What is measured of a reply, once, for the score, the monitors, the window tests and risk. Pure.

`base` says what a measure declares, `registry` lists them, and `latency` is one to copy.
"""
