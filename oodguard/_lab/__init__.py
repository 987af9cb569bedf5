"""The DataAlchemy experiment, as ground truth for the monitor."""
