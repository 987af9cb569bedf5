"""From what the monitors find to incidents: one for each change, in words. Pure."""
