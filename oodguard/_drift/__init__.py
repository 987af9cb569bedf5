"""Finds change, in a window of traffic or live.

`comparison` tests one window against a baseline. `monitoring` runs the monitors on each app's
scored stream, and `reconciling` turns what they find into incidents.
"""
