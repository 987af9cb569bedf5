"""What is not being watched, and why. Every screen, probe and heartbeat reads `survey`."""
