"""What the monitors remember."""
