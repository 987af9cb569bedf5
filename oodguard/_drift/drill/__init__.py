"""A fire drill: standard faults, put into usual traffic and replayed through the monitors."""
