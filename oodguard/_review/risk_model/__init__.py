"""From verdicts to the chance that an answer is wrong. Pure."""
