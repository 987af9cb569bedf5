"""The default model in 8-bit integers, with the same bits on every processor."""
