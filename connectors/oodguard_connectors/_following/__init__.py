"""The parts of the `follow` source."""
