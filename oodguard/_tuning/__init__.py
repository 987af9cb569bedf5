"""What to change, once there are verdicts: advice, routing and data to train on."""
