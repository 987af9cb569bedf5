"""From a judged trace to a line of a dataset. Pure."""
